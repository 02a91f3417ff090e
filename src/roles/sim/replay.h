#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "protocol/trace.h"
#include "roles/sim/progress.h"
#include "roles/sim/queueing.h"

// Replays a trace of training jobs. Starts and evictions take no time, and an evicted job starts over.
namespace stoker::sim {

constexpr int kLargeJobGpus = 16;

enum class ReplayPolicy : std::uint8_t { Stoker, Fifo, Backfill };

struct ReplayJob {
  JobRequest request;
  Time submitted;
  Duration duration{};
};

struct ReplaySetup {
  ReplayCluster cluster;
  std::vector<ReplayJob> jobs;  // in the order in which they arrive
  std::size_t too_large = 0;    // left out, since they need more than the whole cluster
};

// `traces` has each tenant's jobs. Fails if none is left.
Result<ReplaySetup> make_replay(ReplayCluster cluster, const std::vector<std::vector<trace::Job>>& traces);

// A job's wait is all the time before its last start in which it was not running.
struct Waits {
  std::size_t jobs = 0;
  double mean_s = 0;
  double p50_s = 0;
  double p99_s = 0;
};

struct SizeWaits {
  std::string gpus;  // such as "3-4"
  Waits waits;
};

struct TenantOutcome {
  Waits waits;
  double gpu_hours = 0;  // of useful work
  // Of the max-min fair share of the GPUs that its demand gave it from moment to moment, what it held.
  double fair_share_pct = 100;
};

struct Sample {
  Duration at{};  // since the first arrival
  int allocated = 0;
  int waiting = 0;  // GPUs
};

struct ReplayResult {
  ReplayPolicy policy = ReplayPolicy::Stoker;
  double allocation_pct = 0;  // the mean from the first arrival to the last
  Waits all;
  Waits large;
  std::vector<SizeWaits> by_size;
  std::size_t evictions = 0;
  double work_lost_pct = 0;  // of the useful work
  std::vector<TenantOutcome> tenants;
  double fairness = 1;  // Jain's index of the tenants' fair_share_pct
  std::vector<Sample> samples;
  Duration took{};
};

Result<ReplayResult> run_replay(const ReplaySetup& setup, ReplayPolicy policy, const Progress& progress);

}  // namespace stoker::sim
