#pragma once

#include <optional>
#include <string>

#include "base/result.h"

namespace stoker::cli {

struct JobListOptions {
  std::optional<std::string> state;
  std::optional<std::string> limit;
  bool json = false;
};

struct JobOptions {
  std::string name;
  bool json = false;
};

Result<> run_job_list(const JobListOptions& options);
Result<> run_job_get(const JobOptions& options);
Result<> run_job_cancel(const JobOptions& options);
Result<> run_job_suspend(const JobOptions& options);
Result<> run_job_resume(const JobOptions& options);
Result<> run_why(const JobOptions& options);  // for an endpoint too

}  // namespace stoker::cli
