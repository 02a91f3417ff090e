#include "roles/agent/gpu_use.h"

#include <algorithm>

#include "base/unit_text.h"

namespace stoker {

GpuAttribution attribute(const GpuSample& sample, const std::vector<GpuUser>& users) {
  GpuAttribution attribution{.others = sample.processes};
  for (const GpuUser& user : users) {
    const auto grant = std::ranges::find(user.grants, sample.reading.uuid, &GpuGrant::uuid);
    const bool granted = grant != user.grants.end();
    GrantUse use{.replica = user.replica,
                 .grant = granted ? *grant : GpuGrant{.uuid = sample.reading.uuid},
                 .granted = granted};
    const auto is_its = [&](const GpuProcess& process) { return user.pids.contains(process.pid); };
    for (const GpuProcess& process : attribution.others) {
      if (!is_its(process)) {
        continue;
      }
      ++use.processes;
      use.memory += process.memory;
      if (process.compute_pct) {
        use.compute_pct = std::min(use.compute_pct.value_or(0) + *process.compute_pct, 100);
      }
    }
    std::erase_if(attribution.others, is_its);
    if (granted || use.memory > Bytes{}) {
      attribution.uses.push_back(std::move(use));
    }
  }
  return attribution;
}

std::vector<ReplicaGpuUse> use_by_replica(const std::vector<GrantUse>& uses) {
  struct Sum {
    Bytes memory;
    std::optional<int> compute_pct;
    int gpus = 0;
  };
  std::map<ReplicaId, Sum> sums;
  for (const GrantUse& use : uses) {
    Sum& sum = sums[use.replica];
    ++sum.gpus;
    sum.memory += use.memory;
    if (use.compute_pct) {
      sum.compute_pct = sum.compute_pct.value_or(0) + *use.compute_pct;
    }
  }
  std::vector<ReplicaGpuUse> replicas;
  replicas.reserve(sums.size());
  for (const auto& [replica, sum] : sums) {
    const int gpus = sum.gpus;
    replicas.push_back(
        {replica, sum.memory, sum.compute_pct.transform([gpus](int pct) { return pct / gpus; })});
  }
  return replicas;
}

std::vector<GrantUse> ShareWatchdog::review(const std::vector<GrantUse>& uses) {
  std::map<ReplicaId, int> strikes;
  std::vector<GrantUse> offenders;
  for (const GrantUse& use : uses) {
    const bool is_share = !use.grant.whole && !use.grant.slice;
    const bool offends = !use.granted || (is_share && use.memory > tolerated_(use));
    if (!offends || strikes.contains(use.replica)) {
      continue;
    }
    const int count = strikes_[use.replica] + 1;
    strikes[use.replica] = count;
    if (count == kStrikes) {
      offenders.push_back(use);
    }
  }
  strikes_ = std::move(strikes);
  return offenders;
}

std::string explain_overuse(const GrantUse& use) {
  if (!use.granted) {
    return fmt::format("it used {} of {}, which it was not given. A replica must not pass its GPU to another",
                       to_rough_text(use.memory), use.grant.uuid);
  }
  return fmt::format(
      "it used {} of GPU {}'s memory, and its share is {}. That memory did not pass through the cap on "
      "CUDA's allocations, as when a program loads the driver by its path, or uses graphics or video. "
      "Raise `memory` under `gpu`, or ask for a whole GPU",
      to_rough_text(use.memory), use.grant.index, to_rough_text(use.grant.memory));
}

}  // namespace stoker
