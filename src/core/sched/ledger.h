#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/model/node.h"
#include "core/model/resources.h"
#include "core/model/settings.h"

namespace stoker::sched {

struct GpuUse {
  Bytes memory;
  MilliGpu compute;
  int holders = 0;
  bool whole = false;
  std::set<TenantId> tenants;  // that have held part of it since it was last empty
  std::vector<Slice> slices;
};

// What is allocated on one node. It shares no code with the scheduler's own books, so that it can check them.
class NodeLedger {
 public:
  explicit NodeLedger(Node node);

  const Node& node() const { return node_; }
  MilliCpu cpu_reserved() const { return cpu_; }
  Bytes memory_reserved() const { return memory_; }
  const std::vector<GpuUse>& gpu_use() const { return gpus_; }  // in the order of node().gpus

  bool has_gpus_of(const Allocation& allocation) const;
  bool has_room(MilliCpu cpu, Bytes memory) const;
  bool has_room(TenantId tenant, const GpuGrant& grant) const;
  bool has_room(TenantId tenant, const Allocation& allocation) const;

  // These ask no questions, since they also record what already runs. A GPU that the node lost is passed
  // over.
  void take(TenantId tenant, const Allocation& allocation);
  void release(const Allocation& allocation);

  bool schedulable = false;
  Pool pool;
  std::vector<std::string> quarantined;

 private:
  std::optional<std::size_t> position_of(const GpuGrant& grant) const;

  Node node_;
  MilliCpu cpu_;
  Bytes memory_;
  std::vector<GpuUse> gpus_;
};

using Cluster = std::map<NodeId, NodeLedger>;

}  // namespace stoker::sched
