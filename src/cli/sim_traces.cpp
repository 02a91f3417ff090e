#include "cli/sim_traces.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "cli/console.h"
#include "core/model/tenant.h"
#include "roles/sim/packing_report.h"
#include "roles/sim/replay_report.h"

namespace stoker::cli {
namespace {

// Spreadsheets leave lock files beside what they have open.
bool is_trace_name(const std::string& name) {
  const std::string lower = to_lower(name);
  return (lower.ends_with(".csv") || lower.ends_with(".tsv")) && !name.starts_with('.') &&
         !name.starts_with("~$");
}

Result<std::vector<Path>> trace_files(const std::vector<std::string>& given) {
  std::vector<Path> files;
  for (const Path path : given) {
    std::error_code ignored;
    if (!std::filesystem::is_directory(path, ignored)) {
      files.push_back(path);
      continue;
    }
    const std::size_t before = files.size();
    for (const std::string& name : TRY(list_folder(path))) {
      if (is_trace_name(name)) {
        files.push_back(path / name);
      }
    }
    if (files.size() == before) {
      return fail(ErrorCode::InvalidInput, "{} has no .csv or .tsv file; name the trace's files", path);
    }
  }
  if (std::ssize(files) > kMaxTenants) {
    return fail(ErrorCode::InvalidInput, "each file is a tenant, and there can be {}; join some",
                kMaxTenants);
  }
  return files;
}

Result<sim::ReplaySetup> read_replay(const SimJobsOptions& options) {
  sim::ReplayCluster cluster = options.cluster;
  std::vector<std::vector<trace::Job>> traces;
  std::set<Path> seen;
  for (const Path& file : TRY(trace_files(options.traces))) {
    std::error_code ignored;
    if (!seen.insert(std::filesystem::absolute(file, ignored).lexically_normal()).second) {
      return fail(ErrorCode::InvalidInput, "{} is given twice; name each tenant's file once", file);
    }
    traces.push_back(TRY(trace::read_jobs(TRY(read_sim_input(file)), file.native())));
    const bool is_taken = std::ranges::count(cluster.tenants, file.stem().native()) > 0;
    cluster.tenants.push_back(is_taken ? file : file.stem());
  }
  cluster.quota = options.quota.value_or(kWholeGpu * cluster.gpus() / std::ssize(traces));
  return sim::make_replay(std::move(cluster), traces);
}

Result<sim::PackResult> pack_with_progress(const sim::PackSetup& setup) {
  ProgressLine line;
  return sim::run_packing(setup, [&](std::string_view text) { line.show(text); });
}

Result<std::vector<sim::ReplayResult>> replay_with_progress(const sim::ReplaySetup& setup,
                                                            std::optional<sim::ReplayPolicy> only) {
  using enum sim::ReplayPolicy;
  ProgressLine line;
  std::vector<sim::ReplayResult> results;
  for (const sim::ReplayPolicy policy : only ? std::vector{*only} : std::vector{Stoker, Fifo, Backfill}) {
    results.push_back(TRY(sim::run_replay(setup, policy, [&](std::string_view text) {
      line.show(fmt::format("{}: {}", sim::kReplayPolicyNames[std::to_underlying(policy)], text));
    })));
  }
  return results;
}

}  // namespace

Result<> run_sim_pack(const SimPackOptions& options) {
  if (options.nodes.empty() || options.pods.empty()) {
    return fail(ErrorCode::InvalidInput,
                "{} is missing; give both lists, as in --nodes nodes.csv --pods pods.csv",
                options.nodes.empty() ? "--nodes" : "--pods");
  }
  TRY(check_sim_output(options.placements));
  TRY(check_sim_output(options.report));
  sim::PackSetup setup{.policy = options.policy.value_or(sim::PackPolicy::Stoker),
                       .seeds = options.seeds,
                       .repeat = !options.no_repeat};
  setup.nodes = TRY(trace::read_nodes(TRY(read_sim_input(options.nodes)), options.nodes.native()));
  setup.pods = TRY(trace::read_pods(TRY(read_sim_input(options.pods)), options.pods.native()));
  const sim::PackResult result = TRY(pack_with_progress(setup));
  if (!options.placements.empty()) {
    TRY(write_sim_output(options.placements, result.placements));
  }
  return deliver(sim::report_packing(setup, result), options);
}

Result<> run_sim_jobs(const SimJobsOptions& options) {
  TRY(check_sim_output(options.report));
  const sim::ReplaySetup setup = TRY(read_replay(options));
  return deliver(sim::report_replay(setup, TRY(replay_with_progress(setup, options.policy))), options);
}

}  // namespace stoker::cli
