#pragma once

#include <string>

#include "core/model/node.h"
#include "platform/gpu/discovery.h"
#include "platform/image/host_settings.h"
#include "platform/sandbox/cgroup.h"
#include "platform/sandbox/numa.h"
#include "platform/sandbox/sandbox_folder.h"
#include "protocol/keeper_messages.h"
#include "roles/agent/options.h"

namespace stoker {

// What an agent finds out and sets up once, and where it keeps things. It does not change afterwards, so any
// thread may read it.
struct Machine {
  // On a failure it undoes what it did, unless an earlier run's sandboxes need it.
  static Result<Machine> prepare(const AgentOptions& options);

  // A copy in which one GPU has changed.
  Machine with(const NodeGpu& changed) const;

  // Removes the firewall rules and the parent cgroup, once no sandbox is left.
  Result<> release() const;

  // Ends a sandbox's processes if there are any, and removes all trace of it.
  Result<> remove_sandbox(SandboxId sandbox) const;

  Path sandboxes() const { return folder / "sandboxes"; }
  SandboxFolder sandbox_folder(SandboxId sandbox) const {
    return SandboxFolder(sandboxes() / sandbox.text());
  }
  Path revisions() const { return folder / "revisions"; }
  Path revision_folder(RevisionId revision) const { return revisions() / revision.text(); }
  Path gpu_records() const { return folder / "gpus"; }
  Path tenant_folder(TenantId tenant) const { return folder / "tenants" / tenant.text(); }

  // What a keeper needs to run a replica within its allocation: the devices that it may open, and its CPUs.
  Result<RunReplica> order_for(ReplicaId replica, const Allocation& allocation, bool rdma) const;

  // The most memory that templates may hold, and how much is free beyond the system's own part. That is
  // negative under pressure.
  static Bytes template_budget();
  static Bytes spare_memory();

  AgentOptions options;
  Path folder;
  NodeIdentity identity;
  Node node;
  GpuInventory inventory;
  std::vector<DeviceNode> rdma_devices;
  NumaNodes numa_nodes;  // empty unless replicas are pinned to them
  HostSettings settings;
  Path runtime;
  Path init;
  Path sdk;
  std::optional<Path> driver_files;
  std::string fingerprint;  // of all here that goes into a sandbox
};

}  // namespace stoker
