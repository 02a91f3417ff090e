#include "cli/submit.h"

#include <algorithm>
#include <map>
#include <utility>

#include "cli/console.h"
#include "cli/job_text.h"
#include "cli/job_watch.h"
#include "cli/spec_input.h"

namespace stoker::cli {
namespace {

using Jobs = LocalSpecs<JobSpec>;

// The names in `after` that the file itself does not give, each with a job that has it. A name that comes
// later in the file would quietly mean the job of an earlier submit.
Result<std::map<std::string, std::string>> outside_predecessors(const Jobs& jobs, const Path& file) {
  std::map<std::string, std::string> names;
  for (auto job = jobs.begin(); job != jobs.end(); ++job) {
    for (const std::string& name : job->spec.after) {
      const auto named = std::ranges::find(jobs, name, [](const auto& other) { return other.spec.name; });
      if (named == jobs.end()) {
        names.emplace(name, job->spec.name);
      } else if (named == job) {
        return fail(ErrorCode::InvalidInput,
                    "{}: after: {} names itself; remove that, or give an earlier job's id", file, name);
      } else if (named > job) {
        return fail(ErrorCode::InvalidInput, "{0}: after: {1} names {2}, which comes later; put {2} first",
                    file, job->spec.name, name);
      }
    }
  }
  return names;
}

Result<> check_exists(ApiClient& server, const std::string& name, const std::string& successor) {
  const Result<std::string> found = server.fetch({.url = TRY(job_path(name))});
  if (!found && found.error().code == ErrorCode::NotFound) {
    return fail(ErrorCode::InvalidInput, "{0}: after: there is no job named {1}; submit {1} first", successor,
                name);
  }
  TRY(found);
  return {};
}

// Those that were submitted are in `submitted`, also after a failure.
Result<> submit_in_order(ApiClient& server, const Jobs& jobs, const SubmitOptions& options,
                         std::vector<api::JobView>& submitted) {
  for (const LocalSpec<JobSpec>& local : jobs) {
    Result<api::JobView> job = submit_job(server, local.spec);
    if (!job && jobs.size() > 1) {
      return fail(job.error().code,
                  "{}\n{} of the file's {} jobs were submitted; {} and those after it were not",
                  job.error().message, submitted.size(), jobs.size(), local.spec.name);
    }
    const api::JobView& view = submitted.emplace_back(TRY(std::move(job)));
    const std::string line = fmt::format("{} is submitted as {}", view.name, view.id);
    if (options.json || options.wait) {
      print_progress(line);
    } else {
      TRY(print_result(line));
    }
    if (!has_ended(view)) {
      print_progress(status_of(view));
    }
  }
  return {};
}

Result<> wait_for_all(ApiClient& server, std::vector<api::JobView>& jobs) {
  for (api::JobView& job : jobs) {
    ProgressLine progress;
    const auto show = [&progress, shown = status_of(job)](const api::JobView& changed) mutable {
      if (changed.array) {
        progress.show(status_of(changed));
      } else if (!has_ended(changed) && std::exchange(shown, status_of(changed)) != status_of(changed)) {
        print_progress(shown);
      }
    };
    job = TRY(wait_for_job(server, job, show));
  }
  return {};
}

Result<> tell_outcomes(const std::vector<api::JobView>& jobs, bool json) {
  Result<> result;
  for (const api::JobView& job : jobs) {
    if (has_ended(job) && job.state != JobState::Succeeded) {
      print_progress(fmt::format("stoker: {}\nSee: stoker job get {}", status_of(job), job.id));
      result = silent_failure();
    } else if (has_ended(job) && !json) {
      TRY(print_result(status_of(job)));
    }
  }
  return result;
}

}  // namespace

Result<> run_submit(const SubmitOptions& options) {
  Jobs jobs = TRY(read_jobs(options.file, options.overrides));
  const auto predecessors = TRY(outside_predecessors(jobs, options.file));
  if (options.dry_run) {
    return print_dry_run(jobs, options.json);
  }
  ApiClient server = TRY(ApiClient::from_settings());
  for (const auto& [name, successor] : predecessors) {
    TRY(check_exists(server, name, successor));
  }
  TRY(upload_sources(server, jobs));

  std::vector<api::JobView> submitted;
  Result<> result = submit_in_order(server, jobs, options, submitted);
  if (result && options.wait) {
    result = wait_for_all(server, submitted);
  }
  if (options.json && !submitted.empty()) {
    TRY(print_json(to_json(submitted)));
  }
  const Result<> outcomes = tell_outcomes(submitted, options.json);
  return result ? outcomes : result;
}

}  // namespace stoker::cli
