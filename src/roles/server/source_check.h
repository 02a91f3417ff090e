#pragma once

#include <functional>

#include "roles/server/api.h"

namespace stoker::api {

// Answers with what `accept` gives, if the caller has uploaded all of the workload's source.
void accept_if_uploaded(const Exchange& exchange, const Workload& workload,
                        std::function<Result<http::Response>()> accept);

}  // namespace stoker::api
