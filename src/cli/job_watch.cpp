#include "cli/job_watch.h"

#include "base/unit_text.h"
#include "cli/console.h"
#include "cli/job_text.h"
#include "platform/os/clock.h"
#include "platform/store/log_store.h"
#include "protocol/spec_json.h"

namespace stoker::cli {
namespace {

constexpr Duration kChangeWait = 30s;
// New lines end the wait at once. This bounds how late a change that wrote no line is noticed.
constexpr Duration kLogWait = 250ms;
constexpr Duration kQuickStop = 250ms;  // a stop that is over by then needs no word
constexpr Duration kStopReview = 1s;    // a node that disconnects changes no job's version
constexpr Duration kStopMargin = 30s;   // beyond a job's grace

// The server keeps only the end of a log, which a slow reader can fall behind.
void tell_of_gap(const api::LogPage& page, std::int64_t after) {
  const LogLine& first = page.lines.front();
  if (first.number - std::ssize(first.text) - store::kLogLineOverhead.value > after) {
    print_progress(fmt::format("stoker: some output is missing here, since only the last {} are kept",
                               to_rough_text(store::kLogBytesKept)));
  }
}

}  // namespace

bool has_ended(const api::JobView& job) {
  return is_final(job.state);
}

std::string path_of(const api::JobView& job) {
  return fmt::format("/v1/jobs/{}", job.id);
}

Result<api::JobView> submit_job(ApiClient& server, const JobSpec& spec) {
  const std::string body = spec_to_json(spec);
  return server.fetch_as<api::JobView>({.method = "POST", .url = "/v1/jobs", .body = body});
}

Result<api::JobView> resume_job(ApiClient& server, const std::string& path) {
  return server.fetch_as<api::JobView>({.method = "POST", .url = path + "/resume"});
}

Result<api::JobView> stop_job(ApiClient& server, const std::string& path, std::string_view action,
                              const std::function<void(std::string_view)>& tell) {
  api::JobView job = TRY(server.fetch_as<api::JobView>(
      {.method = "POST", .url = fmt::format("{}/{}?wait={}", path, action, to_text(kQuickStop))}));
  const Duration limit = (job.spec ? job.spec->grace : Duration{}) + kStopMargin;
  const Time deadline = now() + limit;
  std::string told;
  while (job.state == JobState::Stopping) {
    if (now() >= deadline) {
      return fail(ErrorCode::Timeout, "the request stands, but after {}, {}", to_text(limit), status_of(job));
    }
    if (std::exchange(told, status_of(job)) != status_of(job)) {
      tell(
          fmt::format("{}. Waiting up to {}; the request stands if you press Ctrl-C.", told, to_text(limit)));
    }
    job = TRY(server.fetch_as<api::JobView>(
        {.url = fmt::format("{}?wait={}&version={}", path_of(job), to_text(kStopReview), job.version)}));
  }
  return job;
}

Result<api::JobView> wait_for_job(ApiClient& server, api::JobView job,
                                  const std::function<void(const api::JobView&)>& on_change) {
  while (!has_ended(job)) {
    const std::string url =
        fmt::format("{}?wait={}&version={}", path_of(job), to_text(kChangeWait), job.version);
    job = TRY(server.fetch_as<api::JobView>({.url = url}));
    on_change(job);
  }
  return job;
}

Result<api::JobView> follow_job(ApiClient& server, api::JobView job, std::int64_t after,
                                const JobObserver& observer) {
  while (true) {
    if (observer.on_look) {
      TRY(observer.on_look(job));
    }
    const bool ended = has_ended(job);
    const std::string url =
        fmt::format("{}/logs?after={}&wait={}", path_of(job), after, to_text(ended ? Duration{} : kLogWait));
    const auto page = TRY(server.fetch_as<api::LogPage>({.url = url}));
    if (!page.lines.empty()) {
      tell_of_gap(page, after);
      TRY(observer.on_lines(page.lines));
    } else if (ended) {
      return job;
    }
    after = page.next;
    if (!ended) {
      job = TRY(server.fetch_as<api::JobView>({.url = path_of(job)}));
    }
  }
}

}  // namespace stoker::cli
