#include <algorithm>
#include <span>

#include "base/text.h"
#include "base/unit_text.h"
#include "cli/command.h"
#include "cli/sim_scenario.h"
#include "cli/sim_traces.h"
#include "core/model/node.h"
#include "protocol/suggestion.h"
#include "roles/sim/packing_report.h"
#include "roles/sim/replay_report.h"

namespace stoker::cli {
namespace {

constexpr int kMaxSeeds = 1000;

Command::Reader count_up_to(int most, int& target) {
  return [most, &target](const std::string& text) -> Result<> {
    const std::int64_t count = parse_integer(text).value_or(0);
    if (count < 1 || count > most) {
      return fail(ErrorCode::InvalidInput, "{} is not a whole number from 1 to {}", quote(text), most);
    }
    target = static_cast<int>(count);
    return {};
  };
}

template <typename Policy>
Command::Reader policy_among(std::span<const std::string_view> names, std::optional<Policy>& target) {
  return [names, &target](const std::string& text) -> Result<> {
    const auto found = std::ranges::find(names, to_lower(text));
    if (found == names.end()) {
      return fail(ErrorCode::InvalidInput, "{} is not a policy; use one of {}", quote(text),
                  fmt::join(names, ", "));
    }
    target = static_cast<Policy>(found - names.begin());
    return {};
  };
}

template <typename Options>
void add_output_flags(const Definition<Options>& definition) {
  definition.command.option("--report", "FILE.html", definition.options.report,
                            "Also write a page of charts");
  definition.add_json_flag();
}

void add_scenario(const Command& group) {
  const auto scenario = group.define(run_sim_scenario, "scenario", "Run a file of nodes, tenants and jobs",
                                     "stoker sim scenario cluster.yaml --report cluster.html\n"
                                     "stoker sim scenario cluster.yaml --add-nodes 2x8xH100-80GB");
  scenario.command.argument("FILE", scenario.options.file, "A scenario in YAML or JSON");
  scenario.command.option("--add-nodes", "NxKIND", scenario.options.add_nodes,
                          "Show what more nodes would change: 2x8xH100-80GB, or 2xNODE for two like it");
  add_output_flags(scenario);
}

void add_pack(const Command& group) {
  const auto pack =
      group.define(run_sim_pack, "pack", "Fill nodes with a list of pods, and measure the allocation",
                   "stoker sim pack --nodes nodes.csv --pods pods.csv --policy fgd");
  SimPackOptions& options = pack.options;
  pack.command.option("--nodes", "CSV", options.nodes, "Columns: sn, cpu_milli, memory_mib, gpu, model");
  pack.command.option("--pods", "CSV", options.pods,
                      "Columns: name, cpu_milli, memory_mib, num_gpu, gpu_milli and perhaps gpu_spec");
  pack.command.read_option("--policy", "NAME", policy_among(sim::kPackPolicyNames, options.policy),
                           "stoker (the default), fgd or best-fit");
  pack.command.read_option("--seeds", "N", count_up_to(kMaxSeeds, options.seeds),
                           "How many orders of arrival to average; by default 10");
  pack.command.flag("--no-repeat", options.no_repeat, "Let each pod arrive once, even if that leaves room");
  pack.command.option("--placements", "FILE", options.placements,
                      "Write where the first seed's pods went, as CSV");
  add_output_flags(pack);
}

void add_jobs(const Command& group) {
  const auto jobs =
      group.define(run_sim_jobs, "jobs", "Replay a trace of training jobs, and compare the waits",
                   "stoker sim jobs --trace traces/ --nodes 160 --report jobs.html");
  SimJobsOptions& options = jobs.options;
  jobs.command.argument(
      "--trace", options.traces,
      "Files or folders of CSV with submission_time, duration and num_gpu; each file is a tenant");
  jobs.command.read_option("--nodes", "N",
                           count_up_to(static_cast<int>(trace::kMaxNodes), options.cluster.nodes),
                           "By default 160");
  jobs.command.read_option("--gpus-per-node", "N",
                           count_up_to(kMaxGpusPerNode, options.cluster.gpus_per_node), "By default 8");
  const auto store_quota = [&quota = options.quota](const std::string& text) -> Result<> {
    quota = TRY(parse_gpus(text));
    return {};
  };
  jobs.command.read_option("--quota", "GPUS", store_quota,
                           "Each tenant's; by default an equal part of the cluster");
  jobs.command.read_option("--policy", "NAME", policy_among(sim::kReplayPolicyNames, options.policy),
                           "Only stoker, fifo or backfill");
  add_output_flags(jobs);
}

}  // namespace

void add_sim_commands(const Command& root) {
  const Command group = root.group("sim", "Run the scheduler on a virtual clock",
                                   "stoker sim export > cluster.yaml\nstoker sim scenario cluster.yaml");
  add_scenario(group);
  add_pack(group);
  add_jobs(group);
  group
      .define(run_sim_export, "export", "Print the live cluster as a scenario",
              "stoker sim export > cluster.yaml")
      .add_json_flag();
}

}  // namespace stoker::cli
