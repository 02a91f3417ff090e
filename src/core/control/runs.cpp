#include "core/control/runs.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "base/unit_text.h"
#include "core/control/allocations.h"
#include "core/control/job_queue.h"
#include "core/control/locality.h"

namespace stoker::control {
namespace {

constexpr std::size_t kWorkersNamedInNote = 16;
constexpr Duration kGangNumberWait = 10s;

// Numbers go round, so that a node has long been rid of a gang when its number comes again.
int next_gang(State& state) {
  do {
    state.last_gang = state.last_gang % kMaxGangs + 1;
  } while (state.gangs.contains(state.last_gang));
  return state.last_gang;
}

std::vector<Peer> peers_of(const State& state, const Run& run) {
  std::vector<Peer> peers;
  peers.reserve(run.workers.size());
  for (const Worker& worker : run.workers) {
    peers.push_back({worker.node, state.cluster.at(worker.node).node().address,
                     static_cast<int>(worker.allocation.gpus.size())});
  }
  return peers;
}

void send_start(Step step, const Job& job, const Run& run, int rank, const std::vector<Peer>& peers) {
  const Worker& worker = run.workers.at(rank);
  step.effects.commands.emplace_back(
      worker.node, StartWorker{worker.id, step.state.tenants.at(job.tenant), job.id, *job.spec,
                               worker.allocation, rank, run.attempt, job.array_index, run.gang, peers});
}

// "n1 (GPUs 0,1), n2 (simulated GPU 0)"
std::string describe_places(const State& state, std::span<const Worker> workers) {
  std::vector<std::string> places;
  for (const Worker& worker : workers.first(std::min(workers.size(), kWorkersNamedInNote))) {
    std::vector<int> gpus;
    gpus.reserve(worker.allocation.gpus.size());
    for (const GpuGrant& grant : worker.allocation.gpus) {
      gpus.push_back(grant.index);
    }
    const Node& node = state.cluster.at(worker.node).node();
    places.push_back(node.name);
    if (!gpus.empty()) {
      const bool simulated = std::ranges::any_of(node.gpus, &Gpu::simulated);  // all of a node's are, or none
      places.back() += fmt::format(" ({}GPU{} {})", simulated ? "simulated " : "",
                                   gpus.size() == 1 ? "" : "s", fmt::join(gpus, ","));
    }
  }
  if (workers.size() > places.size()) {
    places.push_back(fmt::format("and {} more", workers.size() - places.size()));
  }
  return fmt::format("{}", fmt::join(places, ", "));
}

void count_placed(State& state, const Job& job, int change) {
  if (job.array) {
    state.jobs.at(job.array).elements_placed += change;
    state.changed_arrays.insert(job.array);
  }
}

void track(State& state, JobControl& control, Run tracked) {
  const Run& run = control.run.emplace(std::move(tracked));
  control.workers_starting = 0;
  for (int rank = 0; rank < std::ssize(run.workers); ++rank) {
    const Worker& worker = run.workers[rank];
    if (!worker.exit) {
      take(state, {worker.id, run.tenant, worker.node, worker.allocation});
      state.workers.emplace(worker.id, WorkerPlace{run.job, rank});
      ++control.workers_left;
      control.workers_starting += worker.started ? 0 : 1;
    }
  }
  if (run.gang != 0) {
    state.gangs.insert(run.gang);
  }
  if (control.job.spec->time_limit && !run.outcome) {
    review_job_at(state, control, run.start + *control.job.spec->time_limit);
  }
  count_placed(state, control.job, 1);
}

Duration retry_delay(int failures) {
  return std::min(kFirstRetryDelay * (1 << std::clamp(failures - 1, 0, 16)), kLongestRetryDelay);
}

void wait_again(Step step, JobControl& control, bool after_failure) {
  Job& job = control.job;
  job.state = job.wish == JobWish::Suspend ? JobState::Suspended : JobState::Waiting;
  if (after_failure) {
    const Duration delay = retry_delay(job.failures);
    job.retry_at = step.now + delay;
    note(step, job,
         fmt::format("retry {} of {} in {}, after: {}", job.failures, job.spec->retries, to_text(delay),
                     cut(job.reason, '\n').first));
  } else {
    note(step, job,
         job.state == JobState::Suspended ? "the job is suspended"
                                          : "the job waits again, and has used no retry");
  }
  if (after_failure || job.state == JobState::Suspended) {
    withdraw(step.state, control);
    admit(step.state, control, step.now);
  } else {
    step.state.scheduler.requeue(as_work(job.id));
  }
  save(step, job);
}

void end_run(Step step, JobControl& control) {
  Job& job = control.job;
  Run run = std::exchange(control.run, std::nullopt).value();
  // Even if it was told to stop: the news was on its way.
  if (std::ranges::all_of(run.workers, [](const Worker& worker) {
        return worker.exit.value().kind == ExitKind::Succeeded;
      })) {
    run.outcome = RunOutcome::Succeeded;
    run.reason.clear();
    run.exit_code = 0;
  }
  run.end = step.now;
  step.state.gangs.erase(run.gang);
  review_job_at(step.state, control, std::nullopt);
  count_placed(step.state, job, -1);
  step.effects.records.emplace_back(run);

  const bool failed = run.outcome == RunOutcome::Failed || run.outcome == RunOutcome::TimedOut;
  job.failures += failed ? 1 : 0;
  job.evictions += run.evicted() ? 1 : 0;
  job.reason = run.reason;
  if (run.outcome == RunOutcome::Succeeded) {
    finish(step, job.id, JobState::Succeeded, "");
  } else if (job.wish == JobWish::Cancel) {
    finish(step, job.id, JobState::Cancelled, "it was cancelled");
  } else if (job.failures > job.spec->retries) {
    job.exit_code = run.exit_code;
    finish(step, job.id, JobState::Failed, run.reason);
  } else {
    wait_again(step, control, failed);
  }
}

// Sets the run's outcome, if this exit decides it. Returns whether the other workers have yet to be stopped.
bool judge(Run& run, int rank, const Exit& exit) {
  const bool undecided = !run.outcome;
  const std::string who = run.workers.size() == 1 ? "its worker" : fmt::format("worker {}", rank);
  // Workers fail when a peer's node goes down, and say so before that node is back to explain.
  if (exit.kind == ExitKind::Lost && (undecided || run.outcome == RunOutcome::Failed)) {
    run.outcome = RunOutcome::Interrupted;
    run.reason = fmt::format("{} was lost: {}", who, exit.message);
    run.exit_code.reset();
  } else if (undecided && exit.kind == ExitKind::Stopped) {
    run.outcome = RunOutcome::Interrupted;
    run.reason = fmt::format("{} was stopped by its node", who);
  } else if (undecided && exit.kind != ExitKind::Succeeded) {
    run.outcome = RunOutcome::Failed;
    run.reason = run.workers.size() == 1 ? exit.message : fmt::format("{}: {}", who, exit.message);
    run.exit_code = exit.code;
  }
  return undecided && run.outcome;
}

void stop_workers(Step step, JobControl& control) {
  const Run& run = control.run.value();
  for (const Worker& worker : run.workers) {
    if (!worker.exit) {
      step.effects.commands.emplace_back(worker.node, StopReplica{worker.id});
    }
  }
  step.state.scheduler.leaving(as_work(run.job));
  review_job_at(step.state, control, std::nullopt);
  step.effects.records.emplace_back(run);
  control.job.state = JobState::Stopping;
  save(step, control.job);
  note(step, control.job,
       fmt::format("stopping, with a grace of {}: {}", to_text(control.job.spec->grace),
                   cut(run.reason, '\n').first));
}

void worker_started(Step step, JobControl& control, int rank, int pid) {
  Run& run = control.run.value();
  Worker& worker = run.workers.at(rank);
  worker.started = true;
  worker.pid = pid;
  step.effects.records.emplace_back(ChangedWorker{run.job, run.attempt, rank, worker});
  node_has_run(step.state, worker.node, run.tenant, control.job.spec->workload);
  if (--control.workers_starting == 0) {
    save(step, control.job);
  }
}

void worker_ended(Step step, JobControl& control, int rank, const Exit& exit) {
  Run& run = control.run.value();
  Worker& worker = run.workers.at(rank);
  worker.exit = exit;
  control.workers_starting -= worker.started ? 0 : 1;
  release(step.state, {worker.id, run.tenant, worker.node, worker.allocation});
  step.state.workers.erase(worker.id);
  step.effects.records.emplace_back(ChangedWorker{run.job, run.attempt, rank, worker});

  const bool others_must_stop = judge(run, rank, exit);
  if (--control.workers_left == 0) {
    end_run(step, control);
    return;
  }
  step.state.scheduler.worker_gone(as_work(run.job), rank);
  if (others_must_stop) {
    stop_workers(step, control);
  } else if (exit.kind == ExitKind::Lost) {
    step.effects.records.emplace_back(run);
  }
}

}  // namespace

void start_run(Step step, JobControl& control, std::span<const sched::Placement> placements) {
  State& state = step.state;
  Job& job = control.job;
  const bool is_gang = placements.size() > 1;
  if (is_gang && std::ssize(state.gangs) >= kMaxGangs) {
    job.reason = fmt::format("{} gangs are running, which is the most at once", kMaxGangs);
    job.retry_at = step.now + kGangNumberWait;
    withdraw(state, control);
    admit(state, control, step.now);
    return;
  }
  Run placed{job.tenant, job.id, job.attempts++, is_gang ? next_gang(state) : 0, step.now};
  for (const sched::Placement& placement : placements) {
    placed.workers.push_back({state.ids.next<ReplicaId>(), placement.node, placement.allocation});
  }
  track(state, control, std::move(placed));

  const Run& run = control.run.value();
  job.state = JobState::Running;
  job.reason.clear();
  save(step, job);
  step.effects.records.emplace_back(run);
  note(step, job, fmt::format("run {} is placed on {}", job.attempts, describe_places(state, run.workers)));
  const std::vector<Peer> peers = peers_of(state, run);
  for (int rank = 0; rank < std::ssize(run.workers); ++rank) {
    send_start(step, job, run, rank, peers);
  }
}

void adopt_run(State& state, JobControl& control, Run run) {
  std::vector<sched::Placement> placements;
  placements.reserve(run.workers.size());
  for (const Worker& worker : run.workers) {
    placements.push_back(worker.exit ? sched::Placement{} : sched::Placement{worker.node, worker.allocation});
    if (worker.started) {
      node_has_run(state, worker.node, run.tenant, control.job.spec->workload);
    }
  }
  state.scheduler.adopt(work_of(control.job), placements, run.start);
  if (run.outcome) {
    state.scheduler.leaving(as_work(run.job));
  }
  state.last_gang = std::max(state.last_gang, run.gang);
  control.queued = true;
  track(state, control, std::move(run));
}

void stop_run(Step step, JobControl& control, RunOutcome outcome, std::string reason) {
  Run& run = control.run.value();
  if (!run.outcome) {
    run.outcome = outcome;
    run.reason = std::move(reason);
    stop_workers(step, control);
  }
}

void interrupt_run(Step step, JobControl& control, std::string reason) {
  Run& run = control.run.value();
  if (run.outcome != RunOutcome::Failed) {
    stop_run(step, control, RunOutcome::Interrupted, std::move(reason));
    return;
  }
  run.outcome = RunOutcome::Interrupted;
  run.reason = std::move(reason);
  run.exit_code.reset();
  step.effects.records.emplace_back(run);
}

void time_out(Step step, JobControl& control) {
  stop_run(step, control, RunOutcome::TimedOut,
           fmt::format("it reached its time_limit of {}; raise that, or save checkpoints and set retries",
                       to_text(control.job.spec->time_limit.value())));
}

void interrupt_every_run(Step step) {
  for (const auto& [id, place] : step.state.workers) {
    stop_run(step, step.state.jobs.at(place.job), RunOutcome::Interrupted, "Stoker was shut down");
  }
}

void interrupt_runs_on(Step step, NodeId node) {
  State& state = step.state;
  const std::string reason = fmt::format("node {} was stopped", state.cluster.at(node).node().name);
  for (const ReplicaId id : state.contents.at(node).replicas) {
    if (const auto worker = state.workers.find(id); worker != state.workers.end()) {
      stop_run(step, state.jobs.at(worker->second.job), RunOutcome::Interrupted, reason);
    }
  }
}

void worker_reported(Step step, const ReplicaStatus& status) {
  const WorkerPlace place = step.state.workers.at(status.replica);
  JobControl& control = step.state.jobs.at(place.job);
  if (status.start && !control.run.value().workers.at(place.rank).started) {
    worker_started(step, control, place.rank, status.pid);
  }
  if (status.exit) {
    worker_ended(step, control, place.rank, *status.exit);
  }
}

bool send_start_again(Step step, ReplicaId worker) {
  const WorkerPlace place = step.state.workers.at(worker);
  const JobControl& control = step.state.jobs.at(place.job);
  const Run& run = control.run.value();
  const Worker& missing = run.workers.at(place.rank);
  if (run.outcome || missing.started ||
      !step.state.cluster.at(missing.node).has_gpus_of(missing.allocation)) {
    return false;
  }
  send_start(step, control.job, run, place.rank, peers_of(step.state, run));
  return true;
}

}  // namespace stoker::control
