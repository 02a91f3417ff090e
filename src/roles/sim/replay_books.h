#pragma once

#include <optional>
#include <vector>

#include "roles/sim/replay.h"

namespace stoker::sim {

// Measures a replay, in the same way for every policy.
class ReplayBooks {
 public:
  explicit ReplayBooks(const ReplaySetup& setup);

  // What follows happens at this time.
  void advance(Time to);

  void arrive(std::size_t job);
  void start(std::size_t job);
  void evict(std::size_t job);
  void finish(std::size_t job);

  Time started(std::size_t job) const { return jobs_[job].since; }
  ReplayResult result() const;

 private:
  struct JobBook {
    Time since;  // it began to wait, or to run
    Duration waited{};
  };
  struct TenantBook {
    int running = 0;  // GPUs
    int waiting = 0;
    double due_s = 0;  // GPU-seconds of fair share
    double held_s = 0;
  };

  void move(std::size_t job, int running, int waiting);
  void credit_fair_shares(double seconds);
  template <typename Predicate>
  Waits waits_of(Predicate counts) const;
  std::vector<SizeWaits> waits_by_size() const;

  const ReplaySetup& setup_;
  Time first_;
  Time last_;
  Time now_;
  std::vector<JobBook> jobs_;
  std::vector<TenantBook> tenants_;
  int running_ = 0;
  int waiting_ = 0;
  double allocated_s_ = 0;
  double lost_s_ = 0;
  std::size_t evictions_ = 0;
  std::vector<Sample> samples_;
};

}  // namespace stoker::sim
