#include "roles/agent/node_gpus.h"

#include <algorithm>

#include "platform/os/log.h"

namespace stoker {

NodeGpus::NodeGpus(EventLoop& loop, const Machine& machine, Handlers handlers)
    : handlers_(std::move(handlers)),
      machine_(std::make_shared<const Machine>(machine)),
      driver_(
          GpuDriver::open(loop, machine.inventory, [this](const XidEvent& event) { monitor_.hear(event); })),
      health_(machine.gpu_records() / "health.json", std::bind_front(&NodeGpus::faulted, this)),
      gate_(loop, *driver_, health_, machine.inventory, machine.gpu_records(),
            std::bind_front(&NodeGpus::changed, this)),
      monitor_(loop, *driver_, health_, gate_, machine.inventory,
               {handlers_.report, handlers_.kill, handlers_.note}) {}

void NodeGpus::begin() {
  // Without a driver no GPU can be seen, which is no fault of any.
  if (!machine_->inventory.driver_version.empty()) {
    std::vector<std::string> present;
    std::ranges::transform(machine_->node.gpus, std::back_inserter(present), &Gpu::uuid);
    health_.take_roll(machine_->options.gpus.value_or(""), present);
  }
  monitor_.sample_now();
}

// Orders follow each hello, and a server that has just connected has no readings.
void NodeGpus::handle(const GpuOrders& orders) {
  gate_.obey(orders);
  monitor_.sample_now();
}

void NodeGpus::handle(const InjectGpuFault& fault) {
  log::if_failed(driver_->inject(fault));
  if (GpuCustody* custody = gate_.custody_of(fault.uuid);
      custody != nullptr && fault.fault == InjectedFault::Diagnostic) {
    custody->diagnose_soon();
  }
  monitor_.sample_now();
}

void NodeGpus::admit(ReplicaId replica, TenantId tenant, const Allocation& allocation, bool rdma,
                     GpuDriver::Done<RunReplica> done) {
  gate_.admit(replica, tenant, allocation,
              [this, replica, allocation, rdma, done = std::move(done)](Result<GpuGate::Pass> pass) mutable {
                if (!pass) {
                  done(Failure(pass.error()));
                  return;
                }
                monitor_.watch(replica, allocation, {});
                done(order_for(replica, allocation, rdma, *std::move(pass)));
              });
}

Result<RunReplica> NodeGpus::order_for(ReplicaId replica, const Allocation& allocation, bool rdma,
                                       GpuGate::Pass pass) const {
  RunReplica order = TRY(machine_->order_for(replica, allocation, rdma));
  order.phases = std::move(pass.phases);
  std::vector<std::string> slices;
  for (const CutSlice& cut : pass.slices) {
    slices.push_back(cut.uuid);
    order.devices.insert(order.devices.end(), cut.devices.begin(), cut.devices.end());
  }
  if (!slices.empty()) {
    order.variables["STOKER_GPUS"] = fmt::format("{}", fmt::join(slices, ","));
  }
  if (!slices.empty() && machine_->driver_files) {
    order.variables["CUDA_VISIBLE_DEVICES"] = order.variables["STOKER_GPUS"];
  }
  return order;
}

void NodeGpus::observe(const KeptReplica& replica, TenantId tenant) {
  gate_.hold(replica.status.replica, tenant, replica.allocation);
  monitor_.watch(replica.status.replica, replica.allocation, replica.cgroup);
}

void NodeGpus::leave(ReplicaId replica) {
  monitor_.forget(replica);
  gate_.leave(replica);
}

// The server hears of the fault before it hears of the starts that it ends.
void NodeGpus::faulted(const GpuFault& fault) {
  handlers_.report(fault);
  if (GpuCustody* custody = gate_.custody_of(fault.uuid)) {
    custody->advance();
  }
}

void NodeGpus::changed(const NodeGpu& found) {
  const auto before = std::exchange(machine_, std::make_shared<const Machine>(machine_->with(found)));
  handlers_.report(NodeChanged{machine_->node});
  if (machine_->fingerprint != before->fingerprint) {
    handlers_.on_devices_changed();
  }
}

}  // namespace stoker
