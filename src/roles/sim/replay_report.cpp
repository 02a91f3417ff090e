#include "roles/sim/replay_report.h"

#include <utility>

#include "base/unit_text.h"
#include "roles/sim/chart.h"

namespace stoker::sim {
namespace {

using Results = std::vector<ReplayResult>;

constexpr double kHourSeconds = 3600;
constexpr std::string_view kModelling =
    "Treating each trace file as a tenant of one pool of like nodes is our own modelling: the public trace "
    "has "
    "clusters, but no users or nodes.";

std::string name_of(const ReplayResult& result) {
  return std::string(kReplayPolicyNames[std::to_underlying(result.policy)]);
}

std::string hours(double seconds) {
  return fmt::format("{:.2f} h", seconds / kHourSeconds);
}

Section summary_section(const ReplaySetup& setup, const Results& results) {
  const ReplayCluster& cluster = setup.cluster;
  Section section;
  section.text =
      fmt::format("{} jobs on {} simulated nodes of {} GPUs. Tenants: {}, each with a quota of {}.\n{}",
                  setup.jobs.size(), cluster.nodes, cluster.gpus_per_node, cluster.tenants.size(),
                  to_text(cluster.quota), kModelling);
  if (setup.too_large > 0) {
    section.text += fmt::format("\nLeft out for needing more than the whole cluster: {}.", setup.too_large);
  }
  section.rows = {{"POLICY", "ALLOCATION", "MEAN WAIT", "P99 WAIT",
                   fmt::format("P99, {}+ GPUS", kLargeJobGpus), "EVICTIONS", "WORK LOST", "FAIRNESS"}};
  for (const ReplayResult& result : results) {
    section.rows.push_back({name_of(result), fmt::format("{:.1f}%", result.allocation_pct),
                            hours(result.all.mean_s), hours(result.all.p99_s),
                            result.large.jobs > 0 ? hours(result.large.p99_s) : "-",
                            std::to_string(result.evictions), fmt::format("{:.2f}%", result.work_lost_pct),
                            fmt::format("{:.3f}", result.fairness)});
  }
  return section;
}

Section size_section(const Results& results) {
  Section section{.title = "Waits by job size", .rows = {{"GPUS", "JOBS"}}};
  std::vector<std::string> labels;
  std::vector<Bars> means;
  std::vector<Bars> tails;
  for (const ReplayResult& result : results) {
    std::vector<SizeWaits> sizes = result.by_size;
    if (result.large.jobs > 0) {
      sizes.push_back({fmt::format("{} or more", kLargeJobGpus), result.large});
    }
    sizes.push_back({"all", result.all});
    section.rows.front().push_back(name_of(result) + ": MEAN / P50 / P99");
    means.push_back({name_of(result)});
    tails.push_back({name_of(result)});
    for (std::size_t row = 0; row < sizes.size(); ++row) {
      const auto& [gpus, waits] = sizes[row];
      if (row == labels.size()) {
        labels.push_back("GPUs: " + gpus);
        section.rows.push_back({gpus, std::to_string(waits.jobs)});
      }
      section.rows[row + 1].push_back(fmt::format("{:.2f} / {:.2f} / {}", waits.mean_s / kHourSeconds,
                                                  waits.p50_s / kHourSeconds, hours(waits.p99_s)));
      means.back().values.push_back(waits.mean_s / kHourSeconds);
      tails.back().values.push_back(waits.p99_s / kHourSeconds);
    }
  }
  section.chart = bar_chart(labels, means, "mean wait, hours") + bar_chart(labels, tails, "p99 wait, hours");
  return section;
}

Section tenant_section(const ReplaySetup& setup, const Results& results) {
  Section section{
      .title = "Tenants",
      .text =
          "Share is how much of its fair share a tenant held, while it wanted it. Fairness is Jain's "
          "index of that.",
      .rows = {{"TENANT", "JOBS", "GPU-HOURS"}}};
  const std::vector<std::string>& names = setup.cluster.tenants;
  for (std::size_t tenant = 0; tenant < names.size(); ++tenant) {
    const TenantOutcome& outcome = results.front().tenants[tenant];
    section.rows.push_back(
        {names[tenant], std::to_string(outcome.waits.jobs), fmt::format("{:.0f}", outcome.gpu_hours)});
  }
  std::vector<Bars> waits;
  for (const ReplayResult& result : results) {
    section.rows.front().push_back(name_of(result) + ": MEAN WAIT, SHARE");
    waits.push_back({name_of(result)});
    for (std::size_t tenant = 0; tenant < names.size(); ++tenant) {
      const TenantOutcome& outcome = result.tenants[tenant];
      section.rows[tenant + 1].push_back(
          fmt::format("{}, {:.1f}%", hours(outcome.waits.mean_s), outcome.fair_share_pct));
      waits.back().values.push_back(outcome.waits.mean_s / kHourSeconds);
    }
  }
  section.chart = bar_chart(names, waits, "mean wait, hours");
  return section;
}

Section time_section(const ReplaySetup& setup, const Results& results) {
  const TimeAxis axis(setup.jobs.back().submitted - setup.jobs.front().submitted);
  std::vector<Line> allocated;
  std::vector<Line> waiting;
  for (const ReplayResult& result : results) {
    allocated.push_back({name_of(result)});
    waiting.push_back({name_of(result)});
    for (const Sample& sample : result.samples) {
      allocated.back().points.push_back({axis(sample.at), 100.0 * sample.allocated / setup.cluster.gpus()});
      waiting.back().points.push_back({axis(sample.at), static_cast<double>(sample.waiting)});
    }
  }
  return {.title = "Over time",
          .chart = line_chart(allocated, axis.title, "allocated, % of the GPUs") +
                   line_chart(waiting, axis.title, "GPUs that waiting jobs want")};
}

doc::Value to_json(const Waits& waits) {
  doc::Value json = doc::mapping();
  json.add("jobs", whole_number(waits.jobs));
  json.add("mean_wait_s", number(waits.mean_s));
  json.add("p50_wait_s", number(waits.p50_s));
  json.add("p99_wait_s", number(waits.p99_s));
  return json;
}

doc::Value to_json(const ReplaySetup& setup, const ReplayResult& result) {
  doc::Value json = to_json(result.all);
  json.add("allocation_pct", number(result.allocation_pct));
  json.add("evictions", whole_number(result.evictions));
  json.add("work_lost_pct", number(result.work_lost_pct));
  json.add("fairness", number(result.fairness));
  json.add("replay_s", number(std::chrono::duration<double>(result.took).count()));
  json.add("large", to_json(result.large));
  doc::Value sizes = doc::list();
  for (const SizeWaits& size : result.by_size) {
    sizes.items.push_back(to_json(size.waits));
    sizes.items.back().add("gpus", doc::text(size.gpus));
  }
  json.add("by_size", std::move(sizes));
  doc::Value tenants = doc::list();
  for (const TenantOutcome& outcome : result.tenants) {
    doc::Value tenant = to_json(outcome.waits);
    tenant.add("name", doc::text(setup.cluster.tenants[tenants.items.size()]));
    tenant.add("gpu_hours", number(outcome.gpu_hours));
    tenant.add("fair_share_pct", number(outcome.fair_share_pct));
    tenants.items.push_back(std::move(tenant));
  }
  json.add("tenants", std::move(tenants));
  return json;
}

}  // namespace

Report report_replay(const ReplaySetup& setup, const Results& results) {
  Report report{"Training jobs",
                {summary_section(setup, results), size_section(results), tenant_section(setup, results),
                 time_section(setup, results)}};
  report.json.add("note", doc::text(kModelling));
  report.json.add("nodes", number(setup.cluster.nodes));
  report.json.add("gpus_per_node", number(setup.cluster.gpus_per_node));
  report.json.add("quota", doc::literal(to_text(setup.cluster.quota)));
  report.json.add("jobs", whole_number(setup.jobs.size()));
  report.json.add("too_large", whole_number(setup.too_large));
  doc::Value policies = doc::mapping();
  for (const ReplayResult& result : results) {
    policies.add(name_of(result), to_json(setup, result));
  }
  report.json.add("policies", std::move(policies));
  return report;
}

}  // namespace stoker::sim
