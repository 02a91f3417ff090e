#include "roles/server/job_views.h"

#include <fmt/ranges.h>

#include "core/control/jobs.h"
#include "core/control/replicas.h"
#include "core/control/tiers.h"
#include "roles/server/views.h"

namespace stoker::api {
namespace {

constexpr std::size_t kMaxNodesNamed = 20;

ArrayProgress progress_of(const ArrayTally& tally, int count, int running) {
  return {.waiting = count - running - tally.succeeded - tally.failed - tally.cancelled,
          .running = running,
          .succeeded = tally.succeeded,
          .failed = tally.failed,
          .cancelled = tally.cancelled,
          .failed_indexes = tally.failed_indexes};
}

void add_explanation(const control::State& state, const Caller& caller, sched::Explanation explanation,
                     Why& why) {
  why.reason = std::move(explanation.summary);
  why.nodes = std::move(explanation.nodes);
  why.expected_start = explanation.expected_start;
  for (const sched::Holding& holding : explanation.holders) {
    const bool may_know = caller.administrator || holding.tenant == caller.tenant;
    why.holders.push_back({may_know ? state.tenants.at(holding.tenant).name : "",
                           may_know ? holding.name : "", holding.gpus, holding.why_it_stays});
  }
}

// "on n1, n2: rack a was the tightest place that held all its workers"
std::string why_there(const control::State& state, sched::WorkId work, const std::set<NodeId>& nodes,
                      Time now) {
  std::set<std::string> names;
  for (const NodeId node : nodes) {
    if (names.size() < kMaxNodesNamed) {
      names.insert(state.cluster.at(node).node().name);
    }
  }
  return fmt::format("on {}{}: {}", fmt::join(names, ", "), names.size() < nodes.size() ? " and others" : "",
                     state.scheduler.reason(work, now));
}

std::string joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : fmt::format("{}; {}", first, second);
}

// With nothing before it, `there` continues the sentence that the work's name and state begin.
std::string with_place(const std::string& reason, const std::string& there) {
  return reason.empty() ? there : fmt::format("{}; it is {}", reason, there);
}

void add_work(const control::State& state, const Caller& caller, sched::WorkId work, Time now, Why& why) {
  const std::optional<Run>& run = state.jobs.at(JobId{work.value}).run;
  if (!run) {
    add_explanation(state, caller, state.scheduler.explain(work, now), why);
    return;
  }
  std::set<NodeId> nodes;
  for (const Worker& worker : run->workers) {
    nodes.insert(worker.node);
  }
  why.reason = with_place(why.reason, why_there(state, work, nodes, now));
}

}  // namespace

JobView view_of(const control::State& state, const Job& stored, Time now) {
  const Job* live = control::find_job(state, stored.tenant, stored.id);
  const Job& job = live != nullptr ? *live : stored;
  const JobSpec& spec = *job.spec;
  const GpuRequest& gpu = spec.workload.resources.gpu;
  JobView view{.id = job.id,
               .name = name_of(job),
               .state = job.state,
               .reason = live != nullptr ? control::reason_of(state, job, now) : job.reason,
               .version = job.version,
               .created = job.created,
               .ended = job.ended,
               .exit_code = is_final(job.state) ? job.exit_code : std::nullopt,
               .workers = spec.workers,
               .gpu = gpu.count > 0 ? describe(gpu) : "",
               .priority = spec.scheduling.priority,
               .evictions = job.evictions,
               .failures = job.failures,
               .array_index = job.array_index};
  if (job.tally) {
    const int running = live != nullptr ? state.jobs.at(job.id).elements_placed : 0;
    view.array = progress_of(*job.tally, spec.array.value().count, running);
  }
  return view;
}

RunView view_of(const control::State& state, const Run& run) {
  RunView view{run.start, run.end, run.evicted(), run.reason};
  for (const Worker& worker : run.workers) {
    const Node& node = state.cluster.at(worker.node).node();
    WorkerView shown{.rank = static_cast<int>(view.workers.size()),
                     .id = worker.id,
                     .node = node.name,
                     .gpu_text = describe_gpus(node, worker.allocation),
                     .pid = worker.pid,
                     .exit = worker.exit};
    for (const GpuGrant& grant : worker.allocation.gpus) {
      shown.gpus.push_back(grant.index);
    }
    view.workers.push_back(std::move(shown));
  }
  return view;
}

Why why_of(const control::State& state, const Caller& caller, const Job& job, Time now) {
  const JobView view = view_of(state, job, now);
  Why why{view.name, enum_name(view.state), view.reason};
  if (control::find_job(state, job.tenant, job.id) == nullptr) {
    return why;
  }
  if (const std::optional<sched::WorkId> work = control::work_behind(state, job)) {
    add_work(state, caller, *work, now, why);
  }
  return why;
}

Why why_of(const control::State& state, const Caller& caller, const control::EndpointControl& control,
           Time now) {
  const auto [condition, reason] = condition_of(state, control, now);
  Why why{control.endpoint.name, enum_name(condition), reason};
  const std::string parking = describe_parking(state, control);
  if (!control.wants.empty()) {
    const ReplicaId wanted = control.wants.begin()->second.replicas.front();
    add_explanation(state, caller, state.scheduler.explain(control::as_work(wanted), now), why);
    why.reason = condition == EndpointState::Failing ? joined(reason, why.reason) : why.reason;
    why.reason = joined(why.reason, parking);
    return why;
  }
  for (const Replica* replica : control.replicas_oldest_first()) {
    if (control::takes_or_will_take_calls(*replica) && why.nodes.size() < kMaxNodesNamed) {
      const std::string there = why_there(state, control::as_work(replica->id), {replica->node}, now);
      why.reason = why.nodes.empty() ? with_place(why.reason, there) : why.reason;
      why.nodes.push_back(fmt::format("replica {} is {}", replica->id, there));
    }
  }
  if (condition == EndpointState::Idle) {
    const bool resumes = control::next_tier(state, control) == Tier::Parked;
    const std::string_view next = resumes ? ", for the next call to resume"
                                          : ", but cannot resume now, so the next call starts another";
    why.reason = joined(parking.empty() ? "it is at zero replicas, and the next call starts one"
                                        : parking + std::string(next),
                        reason);
  } else {
    why.reason = joined(why.reason, parking);
  }
  return why;
}

}  // namespace stoker::api
