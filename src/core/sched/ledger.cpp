#include "core/sched/ledger.h"

#include <algorithm>

namespace stoker::sched {

namespace {

bool can_cut(const Gpu& gpu, const std::vector<Slice>& cut, const Slice& slice) {
  const auto profile = std::ranges::find(gpu.mig_profiles, slice.profile, &MigProfile::name);
  const auto overlaps = [&](const Slice& other) {
    return other.start < slice.start + slice.size && slice.start < other.start + other.size;
  };
  return profile != gpu.mig_profiles.end() && slice.size == profile->memory_slices &&
         std::ranges::count(profile->starts, slice.start) > 0 && std::ranges::none_of(cut, overlaps) &&
         std::ranges::count(cut, slice.profile, &Slice::profile) < profile->max_instances;
}

}  // namespace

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
  if (!position || std::ranges::count(quarantined, grant.uuid) > 0) {
    return false;
  }
  const Gpu& gpu = node_.gpus[*position];
  const bool mode_can_change = pool.change_mig_mode && gpu.mig_mode_stuck.empty();
  if (gpu.mig_mode == (grant.slice ? MigMode::Off : MigMode::On) && !mode_can_change) {
    return false;
  }
  const GpuUse& use = gpus_[*position];
  if (use.holders > 0 && (use.whole || grant.whole || use.slices.empty() == grant.slice.has_value())) {
    return false;
  }
  const bool is_legal = grant.slice ? can_cut(gpu, use.slices, *grant.slice)
                                    : use.holders == 0 || pool.mix_tenants || use.tenants.contains(tenant);
  return is_legal && grant.memory <= gpu.memory - use.memory && grant.compute <= kWholeGpu - use.compute;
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
      use.memory += grant.memory;
      use.compute += grant.compute;
      use.tenants.insert(tenant);
      use.whole = grant.whole;
      ++use.holders;
      if (grant.slice) {
        use.slices.push_back(*grant.slice);
      }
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
      if (--use.holders == 0) {
        use.tenants.clear();
      }
      std::erase(use.slices, grant.slice);
    }
  }
}

}  // namespace stoker::sched
