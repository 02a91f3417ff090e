#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "core/sched/packing.h"

namespace stoker::sched {

struct Offer {
  Claim claim;
  Cost cost;
};

// What orders the nodes that fit. Of equal costs, the fuller node wins.
struct Score {
  std::int64_t cost = 0;  // in millionths of a GPU, so that rounding errors make no difference
  MilliGpu free_gpus;
  MilliCpu free_cpu;

  auto operator<=>(const Score&) const = default;
};

Score score_of(const Space& space, const Cost& cost);

// The part of a cost that follows from a node's hardware and occupancy alone. affinity.h has the rest.
class Costs {
 public:
  void observe(const ShapePtr& shape, int workers) { packing_.observe(shape, workers); }
  void surroundings_changed() { stale_ = true; }

  // Catches up, if it is time to. Until it returns true, the same question gets the same offer.
  bool refresh(const Cluster& cluster, const SchedulerSettings& settings);

  // The cheapest way to put the seeker in this space. The claim names no node.
  std::optional<Offer> best_offer(const Space& space, const Seeker& seeker) const;

 private:
  Cost cost_of(const Space& space, const Claim& claim, double waste_before) const;

  Packing packing_;
  std::vector<double> price_;  // by GPU kind, for a thousandth of one
  bool stale_ = true;
  mutable Occupancy after_;  // kept to save an allocation
};

}  // namespace stoker::sched
