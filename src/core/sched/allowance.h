#pragma once

#include <string>
#include <vector>

#include "core/sched/run.h"

namespace stoker::sched {

// A quota or a limit.
struct Bound {
  std::string model;         // empty if it names none
  std::vector<bool> covers;  // by GPU kind
  MilliGpu gpus;

  MilliGpu count(const Tally& tally) const;
};

// How much more a tenant may take, under each of several bounds.
class Allowance {
 public:
  struct Room {
    const Bound* bound = nullptr;
    MilliGpu left;
    bool pinned_only = false;  // it bounds work that is not preemptible
  };

  void add(Room room) { rooms_.push_back(room); }

  bool covers(const Tally& gpus) const;
  void spend(const Tally& gpus);

  // As if this run of the same tenant were gone (1), or back again (-1).
  void refund(const Run& run, int sign);

  Seeker seeker(const Shape& shape, TenantId tenant) const;

  // A bound that all of its workers together would pass on any GPUs, if there is one.
  const Room* obstacle(const Entry& entry) const;

 private:
  std::vector<Room> rooms_;
};

}  // namespace stoker::sched
