#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/job.h"
#include "protocol/json.h"

// The bodies of the routes for jobs. JOB is an id, or a name, which means the latest job of that name, or
// NAME.INDEX for an element of an array.
//
//   POST /v1/jobs                            a spec; 201 and a JobView
//   GET  /v1/jobs?state=&limit=              JobViews without runs or spec, newest first; no elements
//   GET  /v1/jobs/JOB?wait=SECONDS&version=N a JobView; waits until its version differs
//   POST /v1/jobs/JOB/cancel|suspend|resume  a JobView; cancel and suspend answer once its workers are gone
//   GET  /v1/jobs/JOB/logs                   as for an endpoint; a line's origin is "worker-RANK"
//   GET  /v1/why/NAME                        a Why, for an endpoint or a JOB
namespace stoker::api {

using JobPhase = JobState;

struct WorkerView {
  int rank = 0;
  ReplicaId id;
  std::string node;
  std::vector<int> gpus;
  std::string gpu_text;  // such as "A100-80GB #0 (simulated)"
  int pid = 0;
  std::optional<Exit> exit;
};

struct RunView {
  Time start;
  std::optional<Time> end;
  bool evicted = false;
  std::string reason;  // why it ended
  std::vector<WorkerView> workers;
};

// How many of an array's elements are in each state.
struct ArrayProgress {
  int waiting = 0;
  int running = 0;
  int succeeded = 0;
  int failed = 0;
  int cancelled = 0;
  std::vector<int> failed_indexes;  // the first few
};

struct JobView {
  JobId id;
  std::string name;
  JobPhase state = JobPhase::Waiting;
  std::string reason;  // what it waits for, or why it ended
  std::int64_t version = 0;
  Time created;
  std::optional<Time> ended;
  std::optional<int> exit_code;  // 0, or that of the worker that failed first
  int workers = 1;
  std::string gpu;  // what each asks for, in words
  int priority = 0;
  int evictions = 0;
  int failures = 0;
  std::optional<int> array_index;
  std::optional<ArrayProgress> array;
  std::vector<RunView> runs;  // the latest ones, oldest first
  std::optional<JobSpec> spec;
};

struct HolderView {
  std::string tenant;  // empty, as is the name, for another tenant's work, unless an administrator asks
  std::string name;
  MilliGpu gpus;
  std::string why_it_stays;
};

struct Why {
  std::string name;
  std::string state;
  std::string reason;
  std::vector<std::string>
      nodes;  // what rejected each kind of node; for an endpoint that runs, why each node won
  std::vector<HolderView> holders;
  std::optional<Time> expected_start;
};

}  // namespace stoker::api
