#pragma once

#include <span>

#include "core/control/state.h"

// A run's life: its workers start together, the first failure or an eviction stops them all, and once the
// last is gone its job ends or waits again.
namespace stoker::control {

constexpr Duration kFirstRetryDelay = 1s;
constexpr Duration kLongestRetryDelay = 5min;

// For the applier alone, which has checked that there is room.
void start_run(Step step, JobControl& control, std::span<const sched::Placement> placements);

// A run from before a restart.
void adopt_run(State& state, JobControl& control, Run run);

// The first reason to stop is the one that counts.
void stop_run(Step step, JobControl& control, RunOutcome outcome, std::string reason);
// As a stop that uses no retry, even if a worker has just failed: what failed was the hardware.
void interrupt_run(Step step, JobControl& control, std::string reason);

void time_out(Step step, JobControl& control);
void interrupt_every_run(Step step);

// For a node that is about to stop its workers, so that their peers have the same time to save their work.
void interrupt_runs_on(Step step, NodeId node);

// Of a worker that has not ended, from its own node.
void worker_reported(Step step, const ReplicaStatus& status);

// For a worker that its node does not have. Returns false if it has run, or is no longer to.
bool send_start_again(Step step, ReplicaId worker);

}  // namespace stoker::control
