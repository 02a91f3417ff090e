#pragma once

#include <span>

#include "core/control/state.h"
#include "core/model/job.h"

// What users ask of a job. The state holds only jobs that have not ended. Each change to one is a Job among
// the effects' records, and each run is a Run there when it starts, when it is told to stop and when it ends.
//
// A node gets a StartWorker for each worker, and perhaps a StopReplica, and answers by `replica_reported`.
namespace stoker::control {

constexpr int kMaxJobsPerTenant = 200'000;  // that have not ended; an array counts as one

// What a name in a spec's `after` means. Only the caller can know, since that job may have ended.
struct Predecessor {
  JobId id;
  JobState state = JobState::Waiting;
};

// `after` has an entry for each of `spec.after`, in that order.
Result<JobId> submit(Step step, TenantId tenant, JobSpec spec, std::span<const Predecessor> after = {});

// Each may be repeated, and on an array acts on all of its elements. A job that has ended is not found.
Result<> cancel(Step step, TenantId tenant, JobId job);
Result<> suspend(Step step, TenantId tenant, JobId job);
Result<> resume(Step step, TenantId tenant, JobId job);

// Null once it has ended.
const Job* find_job(const State& state, TenantId tenant, JobId job);

// What a job that has not ended waits for, or is doing. Empty while it simply runs.
std::string reason_of(const State& state, const Job& job, Time now);

// What the scheduler can explain of it: for an array, an element that waits, or else one that runs.
std::optional<sched::WorkId> work_behind(const State& state, const Job& job);

}  // namespace stoker::control
