#include "cli/deploy.h"

#include <cctype>

#include "base/unit_text.h"
#include "cli/api_client.h"
#include "cli/console.h"
#include "cli/endpoint_text.h"
#include "cli/logs.h"
#include "cli/spec_input.h"
#include "platform/os/clock.h"
#include "protocol/spec_json.h"

namespace stoker::cli {
namespace {

// The server answers as soon as the revision settles. This only paces the build's output.
constexpr Duration kLogInterval = 250ms;
// For capacity and the build, on top of the spec's start_timeout.
constexpr Duration kMaxWaitBeforeStart = 2h;

// Leaves out what the outcome will say: how the start ended, and the output that a failure's reason ends
// with.
void show_progress(const std::vector<LogLine>& lines, const api::RevisionView& revision) {
  for (const LogLine& line : lines) {
    const bool is_progress =
        line.stream == LogStream::Stoker ? revision.state == RevisionState::Starting : line.origin == "build";
    if (is_progress && !line.is_filler() && !revision.reason.contains(line.text)) {
      print_progress("  " + line.text);
    }
  }
}

Result<api::RevisionView> wait_for_revision(ApiClient& server, const EndpointSpec& spec, int number,
                                            std::int64_t log_position) {
  const std::string path = TRY(endpoint_path(spec.name));
  const Duration limit = spec.start_timeout + kMaxWaitBeforeStart;
  const Time deadline = now() + limit;
  std::string reason_shown;
  std::optional<std::int64_t> log_end;  // as it was when the revision settled
  while (now() < deadline) {
    // The lines come first, so that a failure which they tell of is already in the revision.
    const std::string log_path = fmt::format("{}/logs?after={}", path, log_position);
    const api::LogPage page = TRY(server.fetch_as<api::LogPage>({.url = log_path}));
    log_position = page.next;
    const Duration wait = page.lines.empty() ? kLogInterval : Duration{};
    const std::string revision_path = fmt::format("{}/revisions/{}?wait={}", path, number, to_text(wait));
    api::RevisionView revision = TRY(server.fetch_as<api::RevisionView>({.url = revision_path}));
    show_progress(page.lines, revision);

    if (revision.state != RevisionState::Starting) {
      log_end = log_end ? log_end : TRY(end_of_log(server, path));
      if (log_position >= *log_end) {
        return revision;
      }
    } else if (!revision.reason.empty() && revision.reason != reason_shown) {
      print_progress("  " + revision.reason);
      reason_shown = revision.reason;
    }
  }
  return fail(ErrorCode::Timeout, "{0} is still starting after {1}; see why with: stoker endpoint get {0}",
              spec.name, to_rough_text(limit));
}

struct Outcome {
  api::Deployment deployment;
  std::optional<StartReport> start;
};

Result<Outcome> deploy(ApiClient& server, const EndpointSpec& spec) {
  const Result<std::int64_t> log_position = end_of_log(server, TRY(endpoint_path(spec.name)));
  if (!log_position && log_position.error().code != ErrorCode::NotFound) {
    return Failure(log_position.error());
  }
  const std::string body = spec_to_json(spec);
  const auto deployment = TRY(server.fetch_as<api::Deployment>(
      {.method = "PUT", .url = TRY(endpoint_path(spec.name)), .body = body}));
  if (deployment.changed) {
    print_progress(fmt::format("Starting {}, revision {}", spec.name, deployment.revision));
  }
  const api::RevisionView revision =
      TRY(wait_for_revision(server, spec, deployment.revision, log_position.value_or(0)));
  if (revision.state == RevisionState::Failed) {
    return fail(ErrorCode::Internal, "revision {} of {} failed: {}", revision.number, spec.name,
                revision.reason);
  }
  if (revision.state == RevisionState::Retired) {
    return fail(ErrorCode::Conflict,
                "a later deploy replaced revision {0} of {1}; see: stoker endpoint get {1}", revision.number,
                spec.name);
  }
  return Outcome{deployment, revision.start};
}

std::string summary(const Outcome& outcome, const EndpointSpec& spec) {
  const api::Deployment& deployment = outcome.deployment;
  std::string text =
      fmt::format("{} is {} (revision {}): {}\n", deployment.name,
                  deployment.changed ? "deployed" : "unchanged", deployment.revision, deployment.url);
  if (deployment.changed && outcome.start) {
    text += indented("Started " + describe(*outcome.start), "  ");
  }
  if (!spec.workload.python) {
    return text + fmt::format("  Try: stoker invoke {}\n", spec.name);
  }
  // By Python's convention only a class has a capital.
  const std::string& entry = spec.workload.python->entry;
  const bool is_class = std::isupper(static_cast<unsigned char>(entry[entry.find(':') + 1])) != 0;
  return text + fmt::format(R"(  Try: stoker invoke {}{} [--data '{{"ARGUMENT": "value"}}'])", spec.name,
                            is_class ? ".METHOD" : "");
}

}  // namespace

Result<> run_deploy(const DeployOptions& options) {
  LocalSpecs<EndpointSpec> deployables = TRY(read_endpoints(options.file, options.overrides));
  if (options.dry_run) {
    return print_dry_run(deployables, options.json);
  }
  ApiClient server = TRY(ApiClient::from_settings());
  TRY(upload_sources(server, deployables));

  Result<> result;
  std::vector<std::string> deployed;
  for (const LocalSpec<EndpointSpec>& deployable : deployables) {
    const Result<Outcome> outcome = deploy(server, deployable.spec);
    if (!outcome) {
      report(outcome.error());
      result = silent_failure(outcome.error().code);
    } else if (options.json) {
      deployed.push_back(to_json(outcome->deployment));
    } else {
      TRY(print_result(summary(*outcome, deployable.spec)));
    }
  }
  if (options.json) {
    TRY(print_json(fmt::format("[{}]", fmt::join(deployed, ","))));
  }
  return result;
}

}  // namespace stoker::cli
