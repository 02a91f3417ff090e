#include "roles/agent/gpu_gate.h"

#include <algorithm>

#include "platform/os/clock.h"

namespace stoker {

GpuGate::GpuGate(EventLoop& loop, GpuDriver& driver, GpuHealth& health, const GpuInventory& inventory,
                 const Path& folder, std::function<void(const NodeGpu&)> on_changed, CustodyLimits limits)
    : health_(health),
      slices_(loop, driver, inventory, [this, on_changed = std::move(on_changed)](const NodeGpu& found) {
        custodies_.at(found.gpu.uuid).set_mig_mode(found.gpu.mig_mode);
        on_changed(found);
      }) {
  for (const NodeGpu& found : inventory.gpus) {
    custodies_.try_emplace(found.gpu.uuid, loop, driver, health, found.gpu,
                           folder / (found.gpu.uuid + ".json"), limits);
  }
}

void GpuGate::obey(const GpuOrders& orders) {
  slices_.allow_mode_changes(orders.change_mig_mode);
  health_.obey(orders.quarantined);
  for (auto& [uuid, custody] : custodies_) {
    custody.begin();
  }
}

GpuCustody* GpuGate::custody_of(const std::string& gpu) {
  const auto found = custodies_.find(gpu);
  return found == custodies_.end() ? nullptr : &found->second;
}

bool GpuGate::changes_mode(const Allocation& allocation) const {
  return std::ranges::any_of(allocation.gpus, [this](const GpuGrant& grant) {
    const auto found = custodies_.find(grant.uuid);
    return mode_in_doubt_.contains(grant.uuid) ||
           (found != custodies_.end() &&
            found->second.mig_mode() == (grant.slice ? MigMode::Off : MigMode::On));
  });
}

std::optional<std::string> GpuGate::refusal(const std::vector<GpuGrant>& grants) const {
  for (const GpuGrant& grant : grants) {
    if (std::optional<std::string> refused = health_.refusal(grant.uuid)) {
      return refused;
    }
    if (!custodies_.contains(grant.uuid)) {
      return fmt::format("the node has no GPU {}", grant.uuid);
    }
  }
  return std::nullopt;
}

void GpuGate::admit(ReplicaId replica, TenantId tenant, const Allocation& allocation, Done done) {
  if (allocation.gpus.empty()) {
    done(Pass{});
    return;
  }
  if (const std::optional<std::string> refused = refusal(allocation.gpus)) {
    done(Failure(Error{ErrorCode::Unavailable, *refused}));
    return;
  }
  entrants_[replica] = {tenant, allocation.gpus, std::move(done)};
  const auto is_slice = [](const GpuGrant& grant) { return grant.slice.has_value(); };
  if (std::ranges::any_of(allocation.gpus, is_slice) || changes_mode(allocation)) {
    prepare_mig(replica, allocation);
  } else {
    slices_.hold(replica, allocation);
    take_custody(replica);
  }
}

void GpuGate::prepare_mig(ReplicaId replica, const Allocation& allocation) {
  const bool may_change_mode = changes_mode(allocation);
  for (const GpuGrant& grant : allocation.gpus) {
    custodies_.at(grant.uuid).expect(replica);
    if (may_change_mode) {
      mode_in_doubt_.insert(grant.uuid);
    }
  }
  slices_.prepare(replica, allocation, [this, replica, asked = now()](Result<std::vector<CutSlice>> slices) {
    if (!slices) {
      turn_away(replica, {ErrorCode::Unavailable, slices.error().message});
      return;
    }
    Entrant& entrant = entrants_.at(replica);
    for (const GpuGrant& grant : entrant.grants) {
      mode_in_doubt_.erase(grant.uuid);
    }
    entrant.pass = {*std::move(slices), {{"mig", now() - asked}}};
    take_custody(replica);
  });
}

// Each GPU is made ready by itself, so two replicas that want several never wait for each other.
void GpuGate::take_custody(ReplicaId replica) {
  const Entrant& entrant = entrants_.at(replica);
  const TenantId tenant = entrant.tenant;
  std::vector<std::pair<GpuCustody*, GpuCustody::Device>> devices;
  auto cut = entrant.pass.slices.begin();
  for (const GpuGrant& grant : entrant.grants) {
    const std::string& uuid = grant.slice ? cut++->uuid : grant.uuid;
    devices.emplace_back(&custodies_.at(grant.uuid), GpuCustody::Device{uuid, grant.slice});
  }
  for (auto& [custody, device] : devices) {
    if (entrants_.contains(replica)) {
      custody->admit(replica, tenant, std::move(device), std::bind_front(&GpuGate::gpu_ready, this, replica));
    }
  }
}

void GpuGate::gpu_ready(ReplicaId replica, Result<std::vector<Phase>> waited) {
  const auto found = entrants_.find(replica);
  if (found == entrants_.end()) {
    return;
  }
  Entrant& entrant = found->second;
  if (!waited) {
    turn_away(replica, waited.error());
    return;
  }
  if (++entrant.ready < entrant.grants.size()) {
    return;
  }
  if (const std::optional<std::string> refused = refusal(entrant.grants)) {
    turn_away(replica, {ErrorCode::Unavailable, *refused});
    return;
  }
  // The last GPU's phases span the whole wait.
  Pass pass = std::move(entrant.pass);
  pass.phases.insert(pass.phases.end(), waited->begin(), waited->end());
  std::exchange(entrant.done, nullptr)(std::move(pass));
}

void GpuGate::turn_away(ReplicaId replica, Error error) {
  Done done = std::exchange(entrants_.at(replica).done, nullptr);
  leave(replica);
  done(Failure(std::move(error)));
}

void GpuGate::hold(ReplicaId replica, TenantId tenant, const Allocation& allocation) {
  if (allocation.gpus.empty() || entrants_.contains(replica)) {
    return;
  }
  entrants_[replica] = {tenant, allocation.gpus};
  slices_.hold(replica, allocation);
  for (const GpuGrant& grant : allocation.gpus) {
    if (GpuCustody* custody = custody_of(grant.uuid)) {
      custody->hold(replica, tenant, grant.slice);
    }
  }
}

void GpuGate::leave(ReplicaId replica) {
  const auto entrant = entrants_.extract(replica);
  if (!entrant) {
    return;
  }
  slices_.release(replica);
  for (const GpuGrant& grant : entrant.mapped().grants) {
    if (GpuCustody* custody = custody_of(grant.uuid)) {
      custody->leave(replica);
    }
  }
}

}  // namespace stoker
