#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/model/replica.h"
#include "core/model/spec.h"

namespace stoker {

enum class JobState : std::uint8_t {
  Waiting,  // for room, for the jobs that it comes after, or for its next try
  Running,
  Stopping,  // its workers have been told to stop
  Suspended,
  Succeeded,
  Failed,
  Cancelled,
};

constexpr bool is_final(JobState state) {
  return state >= JobState::Succeeded;
}

// What its owner has asked of a job. It takes effect once its workers are gone.
enum class JobWish : std::uint8_t { Run, Suspend, Cancel };

// An array's elements are made in the order of their indexes, as there comes to be room for them.
struct ArrayTally {
  int made = 0;
  int succeeded = 0;
  int failed = 0;
  int cancelled = 0;
  std::vector<int> failed_indexes;  // the first few

  bool operator==(const ArrayTally&) const = default;
};

// One submit, or one element of an array. An array itself never has a run.
struct Job {
  JobId id;
  TenantId tenant;
  std::int64_t number = 0;              // a later submit has a higher one; an element has its array's
  std::shared_ptr<const JobSpec> spec;  // an array shares it with its elements
  Time created;
  JobId array;  // of an element
  std::optional<int> array_index;

  std::int64_t version = 0;  // 1 when it is first stored, and higher after each change
  JobState state = JobState::Waiting;
  JobWish wish = JobWish::Run;
  std::string reason;        // why it ended, or why its last run did
  std::vector<JobId> after;  // those that have yet to succeed
  std::optional<Time> retry_at;
  int attempts = 0;  // runs that have begun
  int evictions = 0;
  int failures = 0;
  std::optional<int> exit_code;  // 0, or that of the worker that failed first
  std::optional<Time> ended;
  std::optional<ArrayTally> tally;  // of an array
};

// It holds its allocation until it has `exit`.
struct Worker {
  ReplicaId id;
  NodeId node;
  Allocation allocation;
  bool started = false;
  int pid = 0;
  std::optional<Exit> exit;
};

enum class RunOutcome : std::uint8_t {
  Succeeded,
  Failed,
  TimedOut,
  Evicted,
  Interrupted,  // a node lost or stopped a worker, or Stoker was shut down
  Withdrawn,    // its job was suspended or cancelled
};

// A job's workers, from their placement until the last is gone.
struct Run {
  TenantId tenant;
  JobId job;
  int attempt = 0;  // how many runs came before
  int gang = 0;     // as in StartWorker
  Time start;
  std::optional<Time> end;
  std::optional<RunOutcome> outcome;  // known from when its workers are told to stop
  std::string reason;
  std::optional<int> exit_code;
  std::vector<Worker> workers;  // by rank

  bool evicted() const { return outcome == RunOutcome::Evicted; }
};

// "sweep", or "sweep.3" for an element.
inline std::string name_of(const Job& job) {
  return job.array_index ? fmt::format("{}.{}", job.spec->name, *job.array_index) : job.spec->name;
}

}  // namespace stoker
