// The JSON of job_api.h, and of jobs as they are stored.

#include "protocol/job_api.h"

#include "protocol/model_fields.h"

namespace stoker {

BOOST_DESCRIBE_ENUM(JobState, Waiting, Running, Stopping, Suspended, Succeeded, Failed, Cancelled)
BOOST_DESCRIBE_ENUM(JobWish, Run, Suspend, Cancel)
BOOST_DESCRIBE_ENUM(RunOutcome, Succeeded, Failed, TimedOut, Evicted, Interrupted, Withdrawn)

// A job's spec and a run's workers are stored apart from it.
BOOST_DESCRIBE_STRUCT(ArrayTally, (), (made, succeeded, failed, cancelled, failed_indexes))
BOOST_DESCRIBE_STRUCT(Job, (),
                      (id, tenant, number, created, array, array_index, version, state, wish, reason, after,
                       retry_at, attempts, evictions, failures, exit_code, ended, tally))
BOOST_DESCRIBE_STRUCT(Run, (), (tenant, job, attempt, gang, start, end, outcome, reason, exit_code))
BOOST_DESCRIBE_STRUCT(Worker, (), (id, node, allocation, started, pid, exit))

namespace api {

BOOST_DESCRIBE_STRUCT(WorkerView, (), (rank, id, node, gpus, gpu_text, pid, exit))
BOOST_DESCRIBE_STRUCT(RunView, (), (start, end, evicted, reason, workers))
BOOST_DESCRIBE_STRUCT(ArrayProgress, (), (waiting, running, succeeded, failed, cancelled, failed_indexes))
BOOST_DESCRIBE_STRUCT(JobView, (),
                      (id, name, state, reason, version, created, ended, exit_code, workers, gpu, priority,
                       evictions, failures, array_index, array, runs, spec))
BOOST_DESCRIBE_STRUCT(HolderView, (), (tenant, name, gpus, why_it_stays))
BOOST_DESCRIBE_STRUCT(Why, (), (name, state, reason, nodes, holders, expected_start))

}  // namespace api

STOKER_ENUM_NAMES(JobState);

STOKER_JSON(Job);
STOKER_JSON(Run);
STOKER_JSON(Worker);
STOKER_JSON(api::JobView);
STOKER_JSON(std::vector<api::JobView>);
STOKER_JSON(api::Why);

}  // namespace stoker
