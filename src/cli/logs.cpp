#include "cli/logs.h"

#include <algorithm>

#include "base/unit_text.h"
#include "cli/console.h"

namespace stoker::cli {
namespace {

constexpr Duration kFollowWait = 30s;

std::string as_text(const LogLine& line) {
  constexpr std::size_t kUpToMilliseconds = 23;
  return fmt::format("{}Z {:<12} {}{}\n", to_text(line.time).substr(0, kUpToMilliseconds), line.origin,
                     line.stream == LogStream::Stoker && line.origin != "stoker" ? "[stoker] " : "",
                     line.text);
}

Result<> print_lines(const std::vector<LogLine>& lines, bool json) {
  std::string text;
  for (const LogLine& line : lines) {
    text += json ? to_json(line) + "\n" : as_text(line);
  }
  if (text.empty()) {
    return {};
  }
  return json ? print_json(text) : print_result(text);
}

}  // namespace

Result<std::int64_t> end_of_log(ApiClient& server, const std::string& name) {
  return TRY(server.fetch_as<api::LogPage>({.url = TRY(endpoint_path(name)) + "/logs?tail=1"})).next;
}

Result<> run_logs(const LogsOptions& options) {
  const std::string path = TRY(endpoint_path(options.name)) + "/logs?";
  ApiClient server = TRY(ApiClient::from_settings());
  // Fixed first, or the log of a busy endpoint would never end.
  const std::int64_t end = TRY(end_of_log(server, options.name));
  const bool as_array = options.json && !options.follow;

  std::vector<std::string> array;
  std::string query = options.tail.value_or(0) > 0 ? fmt::format("tail={}", *options.tail)
                                                   : fmt::format("after={}", options.tail ? end : 0);
  while (true) {
    const auto page = TRY(server.fetch_as<api::LogPage>({.url = path + query}));
    if (as_array) {
      std::ranges::transform(page.lines, std::back_inserter(array), to_json<LogLine>);
    } else {
      TRY(print_lines(page.lines, options.json));
    }
    if (!options.follow && (page.lines.empty() || page.next >= end)) {
      return as_array ? print_json(fmt::format("[{}]", fmt::join(array, ","))) : Result<>();
    }
    query = fmt::format("after={}{}", page.next, options.follow ? "&wait=" + to_text(kFollowWait) : "");
  }
}

}  // namespace stoker::cli
