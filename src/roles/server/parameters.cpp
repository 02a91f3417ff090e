#include "roles/server/parameters.h"

#include "base/text.h"
#include "base/unit_text.h"

namespace stoker::api {

Result<Duration> wait_parameter(const http::Request& request) {
  return std::min(TRY(parse_duration(request.parameter("wait").value_or("0")).context("wait")), kMaxWait);
}

Result<std::int64_t> count_from(std::string_view name, std::string_view text) {
  const std::optional<std::int64_t> count = parse_integer(text);
  if (!count || *count < 0) {
    return fail(ErrorCode::InvalidInput, "{} must be a whole number from 0 up, not {:?}", name, text);
  }
  return *count;
}

}  // namespace stoker::api
