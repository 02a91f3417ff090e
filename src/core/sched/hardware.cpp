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

GpuKind Hardware::kind_of(const Gpu& gpu) {
  const auto known = std::ranges::find_if(gpus_, [&](const Gpu& other) {
    return other.model == gpu.model && other.memory == gpu.memory && other.mig_profiles == gpu.mig_profiles;
  });
  if (known != gpus_.end()) {
    return known - gpus_.begin();
  }
  gpus_.push_back(gpu);
  return gpus_.size() - 1;
}

const NodeKind& Hardware::kind_of(const Node& node, const Pool& pool) {
  NodeKind kind{node.cpu,      node.memory,      {},       link_scores(node.gpus), node.pool,
                pool.strategy, pool.mix_tenants, node.rdma};
  for (const Gpu& gpu : node.gpus) {
    kind.gpus.push_back(kind_of(gpu));
  }
  return *nodes_.insert(std::move(kind)).first;
}

}  // namespace stoker::sched
