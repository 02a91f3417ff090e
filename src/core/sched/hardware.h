#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/model/node.h"
#include "core/model/settings.h"
#include "core/sched/gpu_marks.h"

namespace stoker::sched {

using GpuKind = std::size_t;  // GPUs of one model, size, set of MIG profiles and MIG mode

// A bit for each of a node's GPUs, by position.
using GpuMask = std::uint64_t;
constexpr GpuMask kAllGpus = ~GpuMask{0};
static_assert(kMaxGpusPerNode <= 64);

constexpr bool has(GpuMask mask, std::size_t position) {
  return (mask >> position & 1U) != 0;
}
GpuMask mask_of(const Node& node, std::span<const std::string> uuids);

// With the mode `Either`, if the pool lets it be changed and it will.
Gpu as_usable(Gpu gpu, const Pool& pool);

// All of a node that decides what fits on it and at what cost. Its name and labels do not.
struct NodeKind {
  MilliCpu cpu;
  Bytes memory;
  std::vector<GpuKind> gpus;
  std::vector<int> links;  // a score for each pair of GPUs; empty if all pairs are alike
  std::string pool;
  PoolStrategy strategy = PoolStrategy::Pack;
  bool mix_tenants = false;
  bool rdma = false;
  GpuMask quarantined = 0;
  GpuMask strained = 0;
  GpuMask mig_on = 0;  // these two are as the modes are now
  GpuMask mig_off = 0;

  int link(std::size_t a, std::size_t b) const { return links.empty() ? 0 : links[a * gpus.size() + b]; }
  auto operator<=>(const NodeKind&) const = default;
};

// The kinds of node and GPU that the cluster has had. Each keeps its address or number.
class Hardware {
 public:
  const NodeKind& kind_of(const Node& node, const Pool& pool, const GpuMarks& marks);
  const NodeKind& with_strain(const NodeKind& kind, GpuMask strained);
  const std::vector<Gpu>& gpu_kinds() const { return gpus_; }  // an example of each

 private:
  GpuKind kind_of(const Gpu& gpu);

  std::vector<Gpu> gpus_;
  std::set<NodeKind> nodes_;
};

// The entry whose key names `model` most exactly, or the end.
template <typename Table>
auto find_model(const Table& table, const std::string& model) {
  auto best = table.end();
  for (auto entry = table.begin(); entry != table.end(); ++entry) {
    if (model_matches(entry->first, model) &&
        (best == table.end() || entry->first.size() > best->first.size())) {
      best = entry;
    }
  }
  return best;
}

}  // namespace stoker::sched
