#include "cli/logs.h"

#include <algorithm>

#include "base/unit_text.h"
#include "cli/console.h"
#include "cli/job_watch.h"

namespace stoker::cli {
namespace {

constexpr Duration kFollowWait = 30s;

std::string as_text(const LogLine& line) {
  constexpr std::size_t kUpToMilliseconds = 23;
  return fmt::format("{}Z {:<12} {}{}\n", to_text(line.time).substr(0, kUpToMilliseconds), line.origin,
                     line.stream == LogStream::Stoker && line.origin != "stoker" ? "[stoker] " : "",
                     line.text);
}

std::string as_json(const LogLine& line) {
  return to_json(api::LogLineView{line.number, line.time, line.origin, line.stream, line.text});
}

std::vector<LogLine> without_fillers(std::vector<LogLine> lines) {
  std::erase_if(lines, [](const LogLine& line) { return line.is_filler(); });
  return lines;
}

Result<> print_lines(const std::vector<LogLine>& lines, bool json) {
  std::string text;
  for (const LogLine& line : without_fillers(lines)) {
    text += json ? as_json(line) + "\n" : as_text(line);
  }
  if (text.empty()) {
    return {};
  }
  return json ? print_json(text) : print_result(text);
}

struct Log {
  std::string path;
  std::int64_t end = 0;  // fixed first, or the log of a busy endpoint would never end
  std::optional<api::JobView> job;
};

Result<Log> find_log(ApiClient& server, const std::string& name) {
  if (const Result<std::string> path = endpoint_path(name)) {
    const Result<std::int64_t> end = end_of_log(server, *path);
    if (end || end.error().code != ErrorCode::NotFound) {
      return Log{*path, TRY(end)};
    }
  }
  const Result<api::JobView> job = server.fetch_as<api::JobView>({.url = TRY(job_path(name))});
  if (!job && job.error().code == ErrorCode::NotFound && !name.contains('.')) {
    return fail(ErrorCode::NotFound,
                "there is no endpoint or job named {}; see: stoker endpoint list, or: stoker job list", name);
  }
  const std::string path = path_of(TRY(job));
  return Log{path, TRY(end_of_log(server, path)), *job};
}

Result<> follow(ApiClient& server, const Log& log, std::int64_t after, bool json) {
  const auto print = [json](const std::vector<LogLine>& lines) { return print_lines(lines, json); };
  if (log.job) {
    TRY(follow_job(server, *log.job, after, {.on_lines = print}));
    return {};
  }
  while (true) {
    const std::string url = fmt::format("{}/logs?after={}&wait={}", log.path, after, to_text(kFollowWait));
    const auto page = TRY(server.fetch_as<api::LogPage>({.url = url}));
    TRY(print(page.lines));
    after = page.next;
  }
}

}  // namespace

Result<std::int64_t> end_of_log(ApiClient& server, const std::string& path) {
  return TRY(server.fetch_as<api::LogPage>({.url = path + "/logs?tail=1"})).next;
}

Result<> run_logs(const LogsOptions& options) {
  TRY(check_job_reference(options.name));
  ApiClient server = TRY(ApiClient::from_settings());
  const Log log = TRY(find_log(server, options.name));
  if (log.job && log.job->array) {
    print_progress(fmt::format("{0} is an array. For an element's output: stoker logs {0}.0", log.job->name));
  }
  const bool as_array = options.json && !options.follow;

  std::vector<std::string> array;
  std::string query = options.tail.value_or(0) > 0 ? fmt::format("tail={}", *options.tail)
                                                   : fmt::format("after={}", options.tail ? log.end : 0);
  while (true) {
    const auto page = TRY(server.fetch_as<api::LogPage>({.url = log.path + "/logs?" + query}));
    if (as_array) {
      std::ranges::transform(without_fillers(page.lines), std::back_inserter(array), as_json);
    } else {
      TRY(print_lines(page.lines, options.json));
    }
    if (options.follow) {
      return follow(server, log, page.next, options.json);
    }
    if (page.lines.empty() || page.next >= log.end) {
      return as_array ? print_json(fmt::format("[{}]", fmt::join(array, ","))) : Result<>();
    }
    query = fmt::format("after={}", page.next);
  }
}

}  // namespace stoker::cli
