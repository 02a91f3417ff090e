#pragma once

#include <map>
#include <optional>

#include "core/model/tenant.h"
#include "core/sched/allowance.h"

namespace stoker::sched {

// What one tenant holds and may hold.
class Account {
 public:
  void configure(const Tenant& tenant, const Hardware& hardware);
  const Tenant& tenant() const { return tenant_; }

  // Enters a run (1) or takes it out (-1). It must not change in between.
  void count(Run& run, int sign);

  const Runs& runs() const { return runs_; }  // held or running
  MilliGpu committed() const { return committed_.total(); }
  MilliCpu cpu() const { return cpu_; }
  MilliGpu quota() const { return quota_; }
  MilliGpu demand() const;  // what it holds and waits for, within its limit
  bool has_work_below(const Rank& rank) const;

  Allowance limits() const;

  // Work that is not preemptible may push only lower priorities out of the quota.
  void add_quota_for_pinned(Allowance& allowance, const Rank& rank) const;
  void add_quota(Allowance& allowance) const;
  void add_total(Allowance& allowance, MilliGpu total) const;
  bool within_quota(const Tally& more) const;
  bool could_be_within_quota(const Entry& entry) const;

  // Work that is leaving still counts against a limit.
  bool may_start(const Tally& gpus) const;

  // The runs that its quota does not cover in full. Those that are not preemptible have the first call on it,
  // then the higher priorities, then the older.
  const Runs& borrowed() const;

  // Borrowed GPUs, as a moving average. `note_use` takes in what it has borrowed from now on.
  double recent_use(Time now, Duration half_life) const;
  void note_use(Time now, Duration half_life);
  void set_recent_use(double gpus, Time as_of);

  MilliGpu waiting;

 private:
  Tenant tenant_;
  MilliGpu quota_;
  Bound all_;
  std::vector<Bound> quotas_;  // each kind of GPU is under exactly one
  std::vector<Bound> limits_;

  Runs runs_;
  Tally committed_;  // held or running
  Tally present_;    // running or leaving
  MilliCpu cpu_;
  std::map<std::int64_t, int> preemptible_levels_;
  mutable std::optional<Runs> borrowed_;

  double recent_use_ = 0;
  double use_since_ = 0;
  Time noted_;
};

}  // namespace stoker::sched
