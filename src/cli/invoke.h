#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace stoker::cli {

struct InvokeOptions {
  std::string target;               // ENDPOINT, ENDPOINT/PATH or ENDPOINT.METHOD
  std::optional<std::string> data;  // the body, @FILE, or - for standard input
  bool json = false;                // the body of an error is the result too
};

Result<> run_invoke(const InvokeOptions& options);

// "queue 0.2 ms, fork 11 ms", from a Server-Timing header.
std::string describe_server_timing(std::string_view header);

}  // namespace stoker::cli
