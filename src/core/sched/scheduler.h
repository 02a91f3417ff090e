#pragma once

#include <memory>
#include <span>

#include "base/result.h"
#include "core/model/node.h"
#include "core/model/settings.h"
#include "core/model/tenant.h"
#include "core/sched/explanation.h"
#include "core/sched/gpu_marks.h"
#include "core/sched/plan.h"

namespace stoker::sched {

struct TenantStanding {
  MilliGpu allocated;
  MilliGpu waiting;
  MilliGpu fair_share;    // its quota and its part of what is lent, as far as it wants them
  double recent_use = 0;  // borrowed GPUs, as a moving average
};

// Decides where work runs and what makes way for it. It is told of each change as it happens, and `decide`
// then looks only at work that the changes could help. docs/scheduling.md has its rules.
//
// Work is waiting, then running, then perhaps leaving. It holds its allocation until it is removed or
// requeued, and nothing is started on that before. Naming an unknown node, tenant or work is a mistake of
// ours, unless a method says otherwise.
class Scheduler {
 public:
  Scheduler();
  Scheduler(Scheduler&&) noexcept;
  Scheduler& operator=(Scheduler&&) noexcept;
  ~Scheduler();

  void set_settings(SchedulerSettings settings);

  // Adds or changes it. Work on a node that is not schedulable keeps its allocation, and is not evicted.
  void set_node(const Node& node, bool schedulable, const GpuMarks& marks = {});
  void set_strained(NodeId node, std::vector<std::string> gpus);  // which is cheap

  // The node has what `Work::data` calls `key`, and that takes `saved` off a start. Zero: it no longer has.
  void set_data(NodeId node, const std::string& key, Duration saved);

  void set_tenant(const Tenant& tenant);
  void remove_tenant(TenantId tenant);  // which has no work
  void set_recent_use(TenantId tenant, double gpus, Time as_of);

  // Fails with Unsatisfiable if no node, even empty, could hold one of its workers. With no node at all, one
  // may yet join. A gang too large for the cluster, or work over its limit, only waits and says so.
  Result<> check(const Work& work) const;

  void submit(Work work);

  // Work that was placed before a restart. A placement with no node is a worker that has ended.
  void adopt(Work work, std::span<const Placement> workers, Time started);

  void set_rank(WorkId work, Rank rank);

  // Running work that is idle is stopped for anyone who needs its room.
  void set_idle(WorkId work, std::optional<Time> since);

  // It is on its way out for a reason of its own, so others may wait for its room. May be repeated, and after
  // an eviction.
  void leaving(WorkId work);

  // Work of one worker holds something else on its node from now on. There must be room for it.
  void reallocate(WorkId work, const Allocation& allocation);

  // It stays after all, idle, and holds only memory. Its kin may resume it, on any of `gpus` if it needs one.
  void park(WorkId work, const Allocation& allocation, std::vector<std::string> gpus, Time since);

  // Must follow a start that `resumes`. The parked work takes over that run, and `started` is no more.
  void resume(WorkId started, const Allocation& allocation);

  // One worker of running or leaving work is gone, and its allocation is free.
  void worker_gone(WorkId work, int rank);

  // All of it is gone, and it waits again, as old as it was.
  void requeue(WorkId work);

  // All of it is gone, or it waits no longer. Unknown work is ignored.
  void remove(WorkId work);

  // Its starts are running from now on, and its evictions leaving. Cheap when nothing has changed.
  Plan decide(Time now);

  // An explanation's summary. Like work shares the cost, so it suits lists.
  std::string reason(WorkId work, Time now) const;
  Explanation explain(WorkId work, Time now) const;
  TenantStanding standing(TenantId tenant, Time now) const;
  double recent_use(TenantId tenant, Time now) const;  // that part of it, which is cheap

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace stoker::sched
