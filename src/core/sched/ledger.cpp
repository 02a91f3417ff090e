#include "core/sched/ledger.h"

#include <algorithm>

namespace stoker::sched {

NodeLedger::NodeLedger(Node node) : node_(std::move(node)), gpus_(node_.gpus.size()) {}

std::optional<std::size_t> NodeLedger::position_of(const GpuGrant& grant) const {
  const auto gpu = std::ranges::find(node_.gpus, grant.uuid, &Gpu::uuid);
  if (gpu == node_.gpus.end()) {
    return std::nullopt;
  }
  return gpu - node_.gpus.begin();
}

bool NodeLedger::has_gpus_of(const Allocation& allocation) const {
  return std::ranges::all_of(allocation.gpus,
                             [&](const GpuGrant& grant) { return position_of(grant).has_value(); });
}

bool NodeLedger::has_room(MilliCpu cpu, Bytes memory) const {
  return cpu <= node_.cpu - cpu_ && memory <= node_.memory - memory_;
}

bool NodeLedger::has_room(TenantId tenant, const GpuGrant& grant) const {
  const std::optional<std::size_t> position = position_of(grant);
  if (!position) {
    return false;
  }
  const GpuUse& use = gpus_[*position];
  if (use.holders > 0 && (use.whole || grant.whole || use.tenant != tenant)) {
    return false;
  }
  return grant.memory <= node_.gpus[*position].memory - use.memory &&
         grant.compute <= kWholeGpu - use.compute;
}

bool NodeLedger::has_room(TenantId tenant, const Allocation& allocation) const {
  const auto fits_once = [&](const GpuGrant& grant) {
    return has_room(tenant, grant) && std::ranges::count(allocation.gpus, grant.uuid, &GpuGrant::uuid) == 1;
  };
  return has_room(allocation.cpu_reserved, allocation.memory_reserved) &&
         std::ranges::all_of(allocation.gpus, fits_once);
}

void NodeLedger::take(TenantId tenant, const Allocation& allocation) {
  cpu_ += allocation.cpu_reserved;
  memory_ += allocation.memory_reserved;
  for (const GpuGrant& grant : allocation.gpus) {
    if (const std::optional<std::size_t> position = position_of(grant)) {
      GpuUse& use = gpus_[*position];
      use = {use.memory + grant.memory, use.compute + grant.compute, use.holders + 1, grant.whole, tenant};
    }
  }
}

void NodeLedger::release(const Allocation& allocation) {
  cpu_ -= allocation.cpu_reserved;
  memory_ -= allocation.memory_reserved;
  for (const GpuGrant& grant : allocation.gpus) {
    if (const std::optional<std::size_t> position = position_of(grant)) {
      GpuUse& use = gpus_[*position];
      use.memory -= grant.memory;
      use.compute -= grant.compute;
      --use.holders;
    }
  }
}

}  // namespace stoker::sched
