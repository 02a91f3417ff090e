#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/id.h"
#include "core/model/resources.h"
#include "core/model/scheduling.h"

namespace stoker::sched {

using WorkId = Id<struct WorkTag>;

// How work compares with its tenant's other work.
struct Rank {
  int priority = kJobPriority;
  bool extra = false;  // an endpoint's second or later replica, which is just below others of its priority
  bool preemptible = true;

  bool operator==(const Rank&) const = default;
};

// What the scheduler places, whole or not at all: one replica of an endpoint, or a job's gang.
struct Work {
  WorkId id;
  TenantId tenant;
  std::string name;  // of its endpoint or job, as `near` and explanations use it
  ResourceRequest request;
  int workers = 1;
  std::optional<ResourceRequest> leader;  // what worker 0 asks for, if that differs
  Whereabouts where;
  Rank rank;
  std::optional<Duration> time_limit;  // from its start until it is told to stop
  Time submitted;
  std::vector<std::string> data;  // what makes it start sooner on a node that has it; see Scheduler::set_data
  bool restarts = false;          // it waits again after an eviction, so it can be moved
  bool replaces = false;  // a new revision's first replica: as a last resort, others of its name make way
  WorkId kin;             // parked work that has the same can be resumed in its place
};

}  // namespace stoker::sched
