#include "roles/sim/scenario_charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "roles/sim/chart.h"

namespace stoker::sim {
namespace {

constexpr std::size_t kWorkersNamed = 4;
constexpr std::size_t kTenantsCharted = 6;
constexpr std::int64_t kTimeSteps = 1200;

enum SpanKind : std::uint8_t { Ran, Waited, Evicted };

// A scenario in which nothing happens after the start still shows who runs and who waits.
Duration charted_length(const Outcome& outcome) {
  return outcome.end > 0s ? outcome.end : 1min;
}

Span span_of(const Stint& run, Duration end, const TimeAxis& axis) {
  return {axis(std::max(run.start, 0us)), axis(run.end.value_or(end)), run.evicted ? Evicted : Ran,
          describe_places(run) + (run.reason.empty() ? "" : ": " + run.reason)};
}

Lane lane_of(const WorkOutcome& job, Duration end, const TimeAxis& axis) {
  Lane lane{job.name};
  Duration waiting_since = job.submitted;
  for (const Stint& run : job.runs) {
    if (run.start > waiting_since) {
      lane.spans.push_back({axis(waiting_since), axis(run.start), Waited, "waiting"});
    }
    lane.spans.push_back(span_of(run, end, axis));
    waiting_since = run.end.value_or(end);
  }
  if (job.state == "waiting" && waiting_since < end) {
    lane.spans.push_back({axis(waiting_since), axis(end), Waited, job.reason});
  }
  return lane;
}

struct TenantUse {
  std::map<std::int64_t, MilliGpu> changes;  // by step of time
  std::int64_t total = 0;
};

std::map<std::string, TenantUse> use_by_tenant(const Outcome& outcome, Duration step) {
  std::map<std::string, TenantUse> uses;
  for (const auto* list : {&outcome.jobs, &outcome.endpoints}) {
    for (const WorkOutcome& work : *list) {
      TenantUse& use = uses[work.tenant];
      for (const Stint& run : work.runs) {
        const std::int64_t from = std::max(run.start, 0us) / step;
        const std::int64_t to = run.end.value_or(charted_length(outcome)) / step;
        use.changes[from] += run.gpus;
        use.changes[to] -= run.end ? run.gpus : MilliGpu{};
        use.total += run.gpus.value * (to - from);
      }
    }
  }
  return uses;
}

}  // namespace

std::string work_timeline(const Outcome& outcome) {
  const Duration end = charted_length(outcome);
  const TimeAxis axis(end);
  std::vector<Lane> lanes;
  for (const WorkOutcome& endpoint : outcome.endpoints) {
    for (const Stint& replica : endpoint.runs) {
      lanes.push_back({endpoint.name, {span_of(replica, end, axis)}});
    }
  }
  for (const WorkOutcome& job : outcome.jobs) {
    if (!job.is_array && job.state != "refused") {
      lanes.push_back(lane_of(job, end, axis));
    }
  }
  return timeline(lanes, {"running", "waiting", "running, then evicted"}, axis.title);
}

std::string tenant_chart(const Outcome& outcome) {
  const TimeAxis axis(charted_length(outcome));
  const Duration step = std::max(charted_length(outcome) / kTimeSteps, 1us);
  std::multimap<std::int64_t, Line, std::greater<>> by_total;
  for (const auto& [tenant, use] : use_by_tenant(outcome, step)) {
    Line line{tenant, {{0, 0}}};
    MilliGpu held;
    for (const auto& [at, change] : use.changes) {
      held += change;
      line.points.push_back({axis(step * at), line.points.back().y});
      line.points.push_back(
          {axis(step * at), static_cast<double>(held.value) / static_cast<double>(kWholeGpu.value)});
    }
    line.points.push_back({axis(charted_length(outcome)), line.points.back().y});
    by_total.emplace(use.total, std::move(line));
  }
  std::vector<Line> lines;
  for (auto next = by_total.begin(); next != by_total.end() && lines.size() < kTenantsCharted; ++next) {
    lines.push_back(std::move(next->second));
  }
  return line_chart(lines, axis.title,
                    by_total.size() > lines.size() ? "GPUs held by the busiest tenants" : "GPUs held");
}

std::string describe_places(const Stint& run) {
  std::vector<std::string> places;
  for (const WorkerOutcome& worker :
       std::span(run.workers).first(std::min(run.workers.size(), kWorkersNamed))) {
    const std::string slice =
        worker.slice ? fmt::format(": {} at {}", worker.slice->profile, worker.slice->start) : "";
    places.push_back(worker.gpus.empty()
                         ? worker.node
                         : fmt::format("{} ({}{})", worker.node, fmt::join(worker.gpus, ","), slice));
  }
  if (run.workers.size() > places.size()) {
    places.push_back(fmt::format("and {} more", run.workers.size() - places.size()));
  }
  return fmt::format("{}", fmt::join(places, ", "));
}

}  // namespace stoker::sim
