#pragma once

#include <functional>

#include "roles/server/api.h"

namespace stoker::api {

// Answers with the lines that `after` or `tail` asks for, and with `wait` once there are any. `still_there`
// ends the wait by failing.
Result<> send_log_page(Exchange& exchange, OwnerId owner, std::function<Result<>()> still_there);

}  // namespace stoker::api
