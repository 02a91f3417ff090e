#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/api_client.h"

namespace stoker::cli {

struct LogsOptions {
  std::string name;
  bool follow = false;
  std::optional<int> tail;
  bool json = false;  // an array; or when following, an object on each line
};

Result<> run_logs(const LogsOptions& options);

// The `after` that gives only the lines still to come. `path` is an endpoint's or a job's.
Result<std::int64_t> end_of_log(ApiClient& server, const std::string& path);

}  // namespace stoker::cli
