#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "protocol/trace.h"

namespace stoker::sim {

struct Spot {
  std::size_t node = 0;  // its position in the list
  std::vector<int> gpus;
};

// A policy in the packing experiment. The lists that it is made from must outlive it.
class Packer {
 public:
  virtual ~Packer() = default;

  // Nothing if the pod fits nowhere.
  virtual std::optional<Spot> place(const trace::Pod& pod) = 0;
};

// The production scheduler.
std::unique_ptr<Packer> make_stoker_packer(std::span<const trace::Node> nodes);

// The baselines of Weng et al., USENIX ATC 2023. Of nodes with equal scores they take the first.
std::unique_ptr<Packer> make_best_fit_packer(std::span<const trace::Node> nodes);
std::unique_ptr<Packer> make_fgd_packer(std::span<const trace::Node> nodes, std::span<const trace::Pod> pods);

// What is left of a node, by the experiment's own books.
struct Room {
  explicit Room(const trace::Node& whole);

  bool has_model_for(const trace::Pod& pod) const;
  bool fits(const trace::Pod& pod) const;
  std::vector<int> fullest_gpus_for(const trace::Pod& pod) const;

  // False if that overcommitted it.
  bool take(const trace::Pod& pod, std::span<const int> indexes);

  const trace::Node* node;
  MilliCpu cpu;
  Bytes memory;
  MilliGpu gpu_total;
  std::vector<MilliGpu> gpus;
};

}  // namespace stoker::sim
