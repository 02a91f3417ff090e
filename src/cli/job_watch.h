#pragma once

#include <functional>

#include "cli/api_client.h"
#include "protocol/job_api.h"

namespace stoker::cli {

bool has_ended(const api::JobView& job);

// By its id, since its name may come to mean a later job.
std::string path_of(const api::JobView& job);

Result<api::JobView> submit_job(ApiClient& server, const JobSpec& spec);

Result<api::JobView> resume_job(ApiClient& server, const std::string& path);

// `action` is cancel or suspend. It returns once the workers are gone, and meanwhile tells what it waits for.
Result<api::JobView> stop_job(ApiClient& server, const std::string& path, std::string_view action,
                              const std::function<void(std::string_view)>& tell);

// Tells `on_change` of each new version, and gives the job once it has ended.
Result<api::JobView> wait_for_job(ApiClient& server, api::JobView job,
                                  const std::function<void(const api::JobView&)>& on_change);

struct JobObserver {
  std::function<Result<>(const std::vector<LogLine>&)> on_lines;
  std::function<Result<>(const api::JobView&)> on_look;  // several times a second, and may be empty
};

// Passes on the log from `after`, and gives the job once it has ended and all of its log is read.
Result<api::JobView> follow_job(ApiClient& server, api::JobView job, std::int64_t after,
                                const JobObserver& observer);

}  // namespace stoker::cli
