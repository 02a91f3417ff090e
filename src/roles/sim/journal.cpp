#include "roles/sim/journal.h"

#include <algorithm>

#include "base/unit_text.h"
#include "core/control/claims.h"
#include "core/control/jobs.h"

namespace stoker::sim {
namespace {

std::string_view state_name(JobState state) {
  if (is_final(state)) {
    return state == JobState::Succeeded ? "succeeded" : "failed";
  }
  return state == JobState::Running || state == JobState::Stopping ? "running" : "waiting";
}

void describe(const control::State& state, const control::EndpointControl& control, Time now,
              WorkOutcome& outcome) {
  const bool is_refused = control.route && control.route->refusal;
  if (is_refused) {
    outcome.reason = control.route->refusal->message;
  } else if (!control.wants.empty()) {
    outcome.reason = control::reason_of(state, control.wants.begin()->second, now);
  }
  if (!control.replicas.empty()) {
    outcome.state = "running";
  } else if (is_refused) {
    outcome.state = "refused";
  } else {
    outcome.state = control.wants.empty() ? "cold" : "waiting";
  }
}

}  // namespace

Journal::Journal(const scenario::Scenario& scenario, const Opening& opening) {
  const StoredState& stored = opening.stored;
  for (const Node& node : stored.nodes) {
    nodes_.emplace(node.id, &node);
  }
  for (std::size_t position = 0; position < scenario.jobs.size(); ++position) {
    const scenario::JobEntry& entry = scenario.jobs[position];
    jobs_[{position, -1}] = {.name = entry.name,
                             .tenant = entry.tenant,
                             .submitted = entry.at,
                             .is_array = entry.spec->array.has_value()};
  }
  for (std::size_t position = 0; position < scenario.endpoints.size(); ++position) {
    const scenario::EndpointEntry& entry = scenario.endpoints[position];
    endpoints_[stored.endpoints[position].id] = {
        .name = entry.spec.name, .tenant = entry.tenant, .submitted = entry.at};
  }
  for (const auto& [id, entry] : opening.job_entries) {
    accept(entry, id);
  }
  for (const Job& job : stored.jobs) {
    keep_job(job);
  }
  for (const Run& run : stored.runs) {
    keep_run(run);
  }
  for (const Replica& replica : stored.replicas) {
    keep_replica(replica, kScenarioStart);
  }
}

void Journal::accept(std::size_t entry, JobId id) {
  submitted_[id] = {entry};
}

void Journal::refuse(std::size_t entry, std::string reason) {
  WorkOutcome& outcome = jobs_.at({entry, -1});
  outcome.state = "refused";
  outcome.reason = std::move(reason);
}

bool Journal::keep(const Record& record, Time now) {
  if (const auto* job = std::get_if<Job>(&record)) {
    keep_job(*job);
  } else if (const auto* run = std::get_if<Run>(&record)) {
    keep_run(*run);
  } else if (const auto* replica = std::get_if<Replica>(&record)) {
    keep_replica(*replica, now);
  } else {
    return false;
  }
  return true;
}

void Journal::keep_job(const Job& job) {
  if (job.array_index && !submitted_.contains(job.id)) {
    const std::size_t entry = submitted_.at(job.array).entry;
    const WorkOutcome& array = jobs_.at({entry, -1});
    submitted_[job.id] = {entry, *job.array_index};
    jobs_[{entry, *job.array_index}] = {
        .name = name_of(job), .tenant = array.tenant, .submitted = array.submitted};
  }
  Submitted& submitted = submitted_.at(job.id);
  submitted.state = job.state;
  submitted.failures = job.failures;
  WorkOutcome& outcome = jobs_.at({submitted.entry, submitted.element});
  outcome.state = state_name(job.state);
  outcome.reason = job.reason;
}

void Journal::keep_run(const Run& run) {
  const Submitted& submitted = submitted_.at(run.job);
  std::vector<Stint>& stints = jobs_.at({submitted.entry, submitted.element}).runs;
  if (std::ssize(stints) == run.attempt) {
    ++runs_;
    stints.push_back({run.start - kScenarioStart});
    for (const Worker& worker : run.workers) {
      add_worker(stints.back(), worker.node, worker.allocation);
    }
  }
  Stint& stint = stints.back();
  stint.evicted = run.evicted();
  stint.reason = run.reason;
  if (run.end) {
    stint.end = *run.end - kScenarioStart;
  }
}

void Journal::keep_replica(const Replica& replica, Time now) {
  std::vector<Stint>& stints = endpoints_.at(replica.endpoint).runs;
  const auto [known, is_new] = replicas_.emplace(replica.id, stints.size());
  if (is_new) {
    ++runs_;
    stints.push_back({replica.created - kScenarioStart});
    add_worker(stints.back(), replica.node, replica.allocation);
  }
  if (replica.state == ReplicaState::Ended) {
    stints[known->second].end = now - kScenarioStart;
  }
}

void Journal::add_worker(Stint& stint, NodeId node, const Allocation& allocation) const {
  const Node& host = *nodes_.at(node);
  WorkerOutcome& worker = stint.workers.emplace_back(host.name);
  for (const GpuGrant& grant : allocation.gpus) {
    worker.gpus.push_back(grant.index);
    worker.slice = grant.slice;
    stint.gpus += quota_amount(*std::ranges::find(host.gpus, grant.index, &Gpu::index), grant);
  }
}

Outcome Journal::finish(const control::State& state, Time end) {
  Outcome outcome{end - kScenarioStart};
  for (const auto& [id, control] : state.jobs) {
    const Submitted& submitted = submitted_.at(id);
    jobs_.at({submitted.entry, submitted.element}).reason = control::reason_of(state, control.job, end);
  }
  for (auto& [key, job] : jobs_) {
    if (job.submitted > outcome.end) {
      job.reason = fmt::format("it is submitted at {}, after the scenario ends", to_text(job.submitted));
    }
    outcome.jobs.push_back(std::move(job));
  }
  for (auto& [id, endpoint] : endpoints_) {
    describe(state, state.endpoints.at(id), end, endpoint);
    outcome.endpoints.push_back(std::move(endpoint));
  }
  return outcome;
}

}  // namespace stoker::sim
