#pragma once

#include "base/units.h"
#include "platform/http/server.h"

// What several routes read from a request's target.
namespace stoker::api {

constexpr Duration kMaxWait = 60s;

Result<Duration> wait_parameter(const http::Request& request);
Result<std::int64_t> count_from(std::string_view name, std::string_view text);

}  // namespace stoker::api
