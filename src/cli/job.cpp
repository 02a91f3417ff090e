#include "cli/job.h"

#include "base/text.h"
#include "cli/console.h"
#include "cli/job_text.h"
#include "cli/job_watch.h"
#include "platform/os/clock.h"
#include "protocol/suggestion.h"

namespace stoker::cli {
namespace {

constexpr std::int64_t kJobsListed = 1000;

Result<> act(const JobOptions& options, std::string_view action) {
  const std::string path = TRY(job_path(options.name));
  ApiClient server = TRY(ApiClient::from_settings());
  const api::JobView job =
      TRY(action == "resume" ? resume_job(server, path) : stop_job(server, path, action, print_progress));
  return options.json ? print_json(to_json(job)) : print_result(status_of(job));
}

}  // namespace

Result<> run_job_list(const JobListOptions& options) {
  const std::int64_t limit = options.limit ? parse_integer(*options.limit).value_or(0) : kJobsListed;
  if (limit < 1) {
    return fail(ErrorCode::InvalidInput, "--limit: {} is not a number from 1 up",
                quote(options.limit.value_or("")));
  }
  std::string url = fmt::format("/v1/jobs?limit={}", limit);
  if (options.state) {
    url += "&state=" + enum_name(TRY(enum_from_name<JobState>(to_lower(*options.state)).context("--state")));
  }
  ApiClient server = TRY(ApiClient::from_settings());
  const std::string body = TRY(server.fetch({.url = url}));
  const auto jobs = TRY(server.parse<std::vector<api::JobView>>(body));
  if (!options.limit && std::ssize(jobs) == limit) {
    print_progress(fmt::format("These are the newest {}. Choose others with --state or --limit.", limit));
  }
  if (options.json) {
    return print_json(body);
  }
  if (jobs.empty()) {
    print_progress(options.state ? "No job is in that state."
                                 : "There are no jobs. Make one with: stoker submit FILE");
    return {};
  }
  return print_result(describe(jobs, now()));
}

Result<> run_job_get(const JobOptions& options) {
  const std::string path = TRY(job_path(options.name));
  ApiClient server = TRY(ApiClient::from_settings());
  const std::string body = TRY(server.fetch({.url = path}));
  const auto job = TRY(server.parse<api::JobView>(body));
  return options.json ? print_json(body) : print_result(describe(job, now()));
}

Result<> run_job_cancel(const JobOptions& options) {
  return act(options, "cancel");
}

Result<> run_job_suspend(const JobOptions& options) {
  return act(options, "suspend");
}

Result<> run_job_resume(const JobOptions& options) {
  return act(options, "resume");
}

Result<> run_why(const JobOptions& options) {
  TRY(check_job_reference(options.name));
  ApiClient server = TRY(ApiClient::from_settings());
  const std::string body = TRY(server.fetch({.url = "/v1/why/" + options.name}));
  const auto why = TRY(server.parse<api::Why>(body));
  return options.json ? print_json(body) : print_result(describe(why, now()));
}

}  // namespace stoker::cli
