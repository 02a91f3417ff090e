#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace stoker::cli {

struct RunOptions {
  std::vector<std::string> command;
  std::string name = "run";
  std::optional<std::string> source;
  std::vector<std::pair<std::string, std::string>> fields;  // from the flags that are named after one
  std::vector<std::string> env;                             // NAME=VALUE, or NAME for its value here
  std::vector<std::string> volumes;                         // NAME:PATH or PATH=NAME
  std::vector<std::string> settings;
  bool dry_run = false;
  bool json = false;  // the job is the result, and all of its output goes to standard error
};

// Runs a job in the foreground. Unless it succeeds, this ends the process with the command's exit code.
Result<> run_in_foreground(const RunOptions& options);

}  // namespace stoker::cli
