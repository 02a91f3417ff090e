#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace stoker::http {

// The parts of a request's target, still percent-encoded.
struct Target {
  std::string_view authority;  // only in the absolute form
  std::string_view path;       // begins with a slash
  std::string_view query;      // with its question mark, or empty
};

// Refuses `.` and `..` segments however they are spelled, so that the path means the same to everyone.
Result<Target> parse_target(std::string_view text);

// Whether it has only the characters of HOST[:PORT].
bool is_authority(std::string_view text);

Result<std::string> percent_decode(std::string_view text);

}  // namespace stoker::http
