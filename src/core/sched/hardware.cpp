#include "core/sched/hardware.h"

#include <algorithm>

namespace stoker::sched {
namespace {

// One NVLink beats any PCIe path. Unlike models would run at the slower one's pace, which is worse still.
constexpr int kPcieStepScore = 10;
constexpr int kNvLinkScore = 100;
constexpr int kUnlikeModelsScore = -1000;

int score(const Gpu& a, const Gpu& b) {
  const int models = a.model == b.model ? 0 : kUnlikeModelsScore;
  const auto link = std::ranges::find(a.links, b.index, &GpuLink::peer);
  if (link == a.links.end()) {
    return models + kPcieStepScore * (a.numa_node && a.numa_node == b.numa_node ? 2 : 1);
  }
  return models + kPcieStepScore * (static_cast<int>(link->pcie) + 1) + kNvLinkScore * link->nvlinks;
}

std::vector<int> link_scores(const std::vector<Gpu>& gpus) {
  std::vector<int> scores;
  bool alike = true;
  for (const Gpu& a : gpus) {
    for (const Gpu& b : gpus) {
      scores.push_back(&a == &b ? 0 : score(a, b));
      alike = alike && (&a == &b || scores.back() == scores[1]);
    }
  }
  return alike ? std::vector<int>() : scores;
}

}  // namespace

GpuMask mask_of(const Node& node, std::span<const std::string> uuids) {
  GpuMask mask = 0;
  for (std::size_t position = 0; position < node.gpus.size(); ++position) {
    mask |= std::ranges::count(uuids, node.gpus[position].uuid) > 0 ? GpuMask{1} << position : 0;
  }
  return mask;
}

Gpu as_usable(Gpu gpu, const Pool& pool) {
  if (pool.change_mig_mode && gpu.mig_mode_stuck.empty()) {
    gpu.mig_mode = MigMode::Either;
  }
  return gpu;
}

GpuKind Hardware::kind_of(const Gpu& gpu) {
  const auto known = std::ranges::find_if(gpus_, [&](const Gpu& other) {
    return other.model == gpu.model && other.memory == gpu.memory && other.mig_profiles == gpu.mig_profiles &&
           other.mig_mode == gpu.mig_mode;
  });
  if (known != gpus_.end()) {
    return known - gpus_.begin();
  }
  gpus_.push_back(gpu);
  return gpus_.size() - 1;
}

const NodeKind& Hardware::kind_of(const Node& node, const Pool& pool, const GpuMarks& marks) {
  NodeKind kind{node.cpu,      node.memory,      {},       link_scores(node.gpus), node.pool,
                pool.strategy, pool.mix_tenants, node.rdma};
  kind.quarantined = mask_of(node, marks.quarantined);
  kind.strained = mask_of(node, marks.strained);
  for (const Gpu& gpu : node.gpus) {
    const GpuMask bit = GpuMask{1} << kind.gpus.size();
    kind.mig_on |= gpu.mig_mode == MigMode::On ? bit : 0;
    kind.mig_off |= gpu.mig_mode == MigMode::Off ? bit : 0;
    kind.gpus.push_back(kind_of(as_usable(gpu, pool)));
  }
  return *nodes_.insert(std::move(kind)).first;
}

const NodeKind& Hardware::with_strain(const NodeKind& kind, GpuMask strained) {
  NodeKind twin = kind;
  twin.strained = strained;
  return *nodes_.insert(std::move(twin)).first;
}

}  // namespace stoker::sched
