#pragma once

#include <functional>
#include <map>

#include "roles/agent/gpu_custody.h"
#include "roles/agent/slices.h"

namespace stoker {

// Makes an allocation true of its GPUs before a replica starts or resumes on them.
class GpuGate {
 public:
  struct Pass {
    std::vector<CutSlice> slices;
    std::vector<Phase> phases;  // that it waited for
  };

  // It fails with Unavailable if the node is at fault, by when the server has been told how.
  using Done = GpuDriver::Done<Pass>;

  GpuGate(EventLoop& loop, GpuDriver& driver, GpuHealth& health, const GpuInventory& inventory,
          const Path& folder, std::function<void(const NodeGpu&)> on_changed, CustodyLimits limits = {});

  // No GPU is taken for idle before the first orders. They follow the adoption of an earlier agent's
  // replicas, and come with the server's repeat of any resume that a keeper is in the middle of.
  void obey(const GpuOrders& orders);

  // Whether a GPU's MIG mode may change first, and with it the GPU's device.
  bool changes_mode(const Allocation& allocation) const;

  // `done` runs before this returns if nothing needs doing, and never if the replica leaves first. After a
  // failure the replica has left.
  void admit(ReplicaId replica, TenantId tenant, const Allocation& allocation, Done done);

  // For a replica that is on its GPUs already. These two may be repeated.
  void hold(ReplicaId replica, TenantId tenant, const Allocation& allocation);
  void leave(ReplicaId replica);

  GpuCustody* custody_of(const std::string& gpu);

 private:
  struct Entrant {
    TenantId tenant;
    std::vector<GpuGrant> grants;
    Done done;  // until it has passed
    Pass pass;
    std::size_t ready = 0;
  };

  void prepare_mig(ReplicaId replica, const Allocation& allocation);
  void take_custody(ReplicaId replica);
  void gpu_ready(ReplicaId replica, Result<std::vector<Phase>> waited);
  void turn_away(ReplicaId replica, Error error);
  std::optional<std::string> refusal(const std::vector<GpuGrant>& grants) const;

  GpuHealth& health_;
  std::map<std::string, GpuCustody> custodies_;
  std::map<ReplicaId, Entrant> entrants_;
  std::set<std::string> mode_in_doubt_;  // a change goes on even if its replica is stopped
  Slices slices_;
};

}  // namespace stoker
