#pragma once

#include <string>
#include <vector>

#include "core/sched/run.h"

namespace stoker::sched {

// Orders a tenant's own work. Higher goes first.
constexpr std::int64_t level_of(const Rank& rank) {
  return std::int64_t{rank.priority} * 2 - (rank.extra ? 1 : 0);
}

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
    std::optional<std::int64_t> from_level;  // if set, preemptible work of lower levels does not count

    bool counts(const Rank& rank) const {
      return !from_level || !rank.preemptible || level_of(rank) >= *from_level;
    }
  };

  void add(Room room) { rooms_.push_back(room); }

  bool covers(const Tally& gpus) const;
  void spend(const Tally& gpus);

  // As if this run of the same tenant were gone (1), or back again (-1).
  void refund(const Run& run, int sign);

  // As if the tenant had nothing running.
  Allowance in_full() const;

  Seeker seeker(const Shape& shape, TenantId tenant) const;

  // A bound that all of its workers together would pass on any GPUs, if there is one.
  const Room* obstacle(const Entry& entry) const;

 private:
  std::vector<Room> rooms_;
};

}  // namespace stoker::sched
