#pragma once

#include <optional>
#include <string>

#include "base/result.h"

namespace stoker::cli {

struct LoginOptions {
  std::string url;
  std::optional<std::string> token;  // or else it is read from standard input
  bool json = false;
};

// Saves the login once the server has accepted it.
Result<> run_login(const LoginOptions& options);

}  // namespace stoker::cli
