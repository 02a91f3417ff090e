#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"

namespace stoker::sim {

// Like nodes, shared by tenants with equal quotas and weights.
struct ReplayCluster {
  int nodes = 160;
  int gpus_per_node = 8;
  std::vector<std::string> tenants;
  MilliGpu quota;

  int gpus() const { return nodes * gpus_per_node; }
};

// All that a policy learns of a job. A gang's workers take whole nodes.
struct JobRequest {
  std::size_t job = 0;  // they are numbered in the order in which they arrive
  std::size_t tenant = 0;
  int workers = 1;
  int gpus_each = 1;

  int gpus() const { return workers * gpus_each; }
};

struct Decisions {
  std::vector<std::size_t> started;
  std::vector<std::size_t> evicted;  // they are gone at once, and wait again
  std::optional<Time> review_at;     // may be now
};

// A policy in the replay of a job trace.
class Queueing {
 public:
  virtual ~Queueing() = default;

  virtual void arrive(const JobRequest& request, Time now) = 0;
  virtual void finish(std::size_t job) = 0;
  virtual Decisions decide(Time now) = 0;
};

// The production scheduler, with its default settings.
std::unique_ptr<Queueing> make_stoker_queueing(const ReplayCluster& cluster);

// Nothing passes the oldest waiting job.
std::unique_ptr<Queueing> make_fifo(const ReplayCluster& cluster);

// A job passes the oldest if it does not delay it, judged by the true `durations` (EASY backfill).
std::unique_ptr<Queueing> make_backfill(const ReplayCluster& cluster, std::vector<Duration> durations);

}  // namespace stoker::sim
