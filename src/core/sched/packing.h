#pragma once

#include <map>
#include <vector>

#include "core/sched/cluster.h"

namespace stoker::sched {

// Foresees how much of a node's free GPU will never be used, from the shapes of the work that has arrived so
// far. Its figures change only in `learn`, so that costs can be kept in between.
class Packing {
 public:
  void observe(const ShapePtr& shape, int workers);

  // Whether enough has arrived to be worth learning from.
  bool has_news() const;
  void learn(const Cluster& cluster);

  // In thousandths of a GPU.
  double waste(const NodeKind& kind, const Occupancy& used) const;

  // The cost of taking one thousandth of a GPU of a kind that other work insists on.
  double scarcity(GpuKind kind) const { return scarcity_[kind]; }

 private:
  struct Seen {
    ShapePtr shape;
    double count = 0;
  };

  // A frequent shape, as `waste` needs it.
  struct Typical {
    double weight = 0;
    double demand = 0;
    MilliCpu cpu;
    Bytes memory;
    int gpus = 0;

    std::vector<MilliGpu> each;  // by GPU kind; more than a GPU if it cannot use that kind
  };

  void pick_typical();
  void learn_leftovers(const Cluster& cluster);
  void learn_scarcity(const Cluster& cluster);
  void learn_shortages(const Cluster& cluster);
  static MilliGpu usable_by(const Typical& typical, const NodeKind& kind, const Occupancy& used);
  double fragments(const NodeKind& kind, const Occupancy& used) const;

  std::map<std::uint64_t, Seen> seen_;  // by the shape's serial
  double arrivals_ = 0;
  double news_ = 0;

  std::vector<Typical> typical_;
  std::vector<std::vector<double>>
      leftovers_;  // the part of a gap that is of no use, by GPU kind and then by its size
  double breaking_cost_ = 0;
  std::vector<double> scarcity_;
  double gpu_per_cpu_ = 0;
  double gpu_per_byte_ = 0;
};

}  // namespace stoker::sched
