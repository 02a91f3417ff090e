#pragma once

#include <functional>
#include <memory>

#include "roles/agent/gpu_monitor.h"
#include "roles/agent/machine.h"

namespace stoker {

// All that looks after the node's GPUs, wired together.
class NodeGpus {
 public:
  struct Handlers {
    std::function<void(const FromAgent&)> report;
    std::function<void(const KillReplica&)> kill;
    std::function<void(ReplicaId, const std::string&)> note;  // for its log
    std::function<void()> on_devices_changed;
  };

  NodeGpus(EventLoop& loop, const Machine& machine, Handlers handlers);

  // Once `observe` has had every replica that an earlier agent started.
  void begin();

  // With its GPUs as they are now. A change makes a new one, so any thread may read this one.
  const std::shared_ptr<const Machine>& machine() const { return machine_; }
  const std::vector<GpuFault>& faults() const { return health_.faults(); }

  void handle(const GpuOrders& orders);
  void handle(const InjectGpuFault& fault);

  bool changes_mode(const Allocation& allocation) const { return gate_.changes_mode(allocation); }

  // As GpuGate::admit, and answers with the order for its keeper.
  void admit(ReplicaId replica, TenantId tenant, const Allocation& allocation, bool rdma,
             GpuDriver::Done<RunReplica> done);

  // What its keeper says of a replica that is on its GPUs.
  void observe(const KeptReplica& replica, TenantId tenant);

  // Once it has ended, is parked, or no longer waits to be admitted.
  void leave(ReplicaId replica);

 private:
  Result<RunReplica> order_for(ReplicaId replica, const Allocation& allocation, bool rdma,
                               GpuGate::Pass pass) const;
  void faulted(const GpuFault& fault);
  void changed(const NodeGpu& found);

  Handlers handlers_;
  std::shared_ptr<const Machine> machine_;
  std::unique_ptr<GpuDriver> driver_;
  GpuHealth health_;
  GpuGate gate_;
  GpuMonitor monitor_;
};

}  // namespace stoker
