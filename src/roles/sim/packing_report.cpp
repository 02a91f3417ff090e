#include "roles/sim/packing_report.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include "roles/sim/chart.h"

namespace stoker::sim {
namespace {

constexpr int kLastChartedShare = 130;

Section arrival_section(const PackResult& result) {
  std::map<int, std::pair<double, int>> sums;
  for (const PackRun& run : result.runs) {
    for (const auto& [share, allocation] : run.curve) {
      sums[share].first += allocation;
      ++sums[share].second;
    }
  }
  Line allocated{"allocated"};
  Line ideal{"if nothing were stranded"};
  for (const auto& [share, sum] : sums) {
    if (share <= kLastChartedShare) {
      allocated.points.push_back({static_cast<double>(share), sum.first / sum.second});
      ideal.points.push_back({static_cast<double>(share), std::min<double>(share, 100)});
    }
  }
  return {.title = "Allocation as pods arrive",
          .chart = line_chart({allocated, ideal}, "arrived, % of the GPUs", "allocated, % of the GPUs")};
}

Section model_section(const PackResult& result) {
  std::vector<std::string> labels;
  Bars idle{"unallocated GPUs"};
  for (const auto& [model, use] : result.runs.front().models) {
    MilliGpu left;
    for (const PackRun& run : result.runs) {
      left += use.capacity - run.models.at(model).allocated;
    }
    std::string name = model;
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
    labels.push_back(fmt::format("{} ({} GPUs)", name, use.capacity.value / kWholeGpu.value));
    idle.values.push_back(static_cast<double>(left.value) /
                          static_cast<double>(kWholeGpu.value * std::ssize(result.runs)));
  }
  return {.title = "What is left at the end",
          .chart = bar_chart(labels, {idle}, "unallocated GPUs, mean of the seeds")};
}

}  // namespace

Report report_packing(const PackSetup& setup, const PackResult& result) {
  const std::string_view policy = kPackPolicyNames[std::to_underlying(setup.policy)];
  std::size_t gpus = 0;
  for (const trace::Node& node : setup.nodes) {
    gpus += static_cast<std::size_t>(node.gpus);
  }
  Rows rows{{"SEED", "ALLOCATION", "PODS", "PLACED"}};
  doc::Value by_seed = doc::list();
  for (const PackRun& run : result.runs) {
    rows.push_back({std::to_string(rows.size()), fmt::format("{:.2f}%", run.allocation_pct),
                    std::to_string(run.arrived), std::to_string(run.placed)});
    by_seed.items.push_back(number(run.allocation_pct));
  }
  const std::string summary = fmt::format(
      "{} allocates {:.2f}% of {} simulated GPUs on {} nodes, over {} seed{}, at {:.0f} placements a second.",
      policy, result.allocation_pct(), gpus, setup.nodes.size(), setup.seeds, setup.seeds == 1 ? "" : "s",
      result.placements_per_second());

  Report report{
      "Packing",
      {{.text = summary}, arrival_section(result), model_section(result), {.title = "Seeds", .rows = rows}}};
  report.json.add("policy", doc::text(policy));
  report.json.add("allocation_pct", number(result.allocation_pct()));
  report.json.add("placements_per_second", number(std::round(result.placements_per_second())));
  report.json.add("nodes", whole_number(setup.nodes.size()));
  report.json.add("gpus", whole_number(gpus));
  report.json.add("pods", whole_number(setup.pods.size()));
  report.json.add("seeds", whole_number(result.runs.size()));
  report.json.add("allocation_pct_by_seed", std::move(by_seed));
  return report;
}

}  // namespace stoker::sim
