#pragma once

#include "core/control/state.h"

// A job's life between its runs: it enters the state, waits its turn, and ends.
namespace stoker::control {

constexpr std::size_t kFailedIndexesKept = 20;

sched::Work work_of(const Job& job);

// Its array and the jobs that it comes after are there already.
JobControl& add_job(State& state, Job job);

// Records it as it now is.
void save(Step step, Job& job);
void note(Step step, const Job& job, std::string text);

// Hands a waiting job to the scheduler, unless it is to wait for other jobs or for its next try.
void admit(State& state, JobControl& control, Time now);
void withdraw(State& state, JobControl& control);

// When its time limit or its back-off ends.
void review_job_at(State& state, JobControl& control, std::optional<Time> time);

// Takes a job that has no run and no elements out of the state, and tells its array and the jobs after it.
void finish(Step step, JobId id, JobState final_state, std::string reason);

// Why a job fails that was to come after `name`, which did not succeed.
std::string broken_chain(std::string_view name, JobState final_state);

}  // namespace stoker::control
