#pragma once

#include <vector>

#include "base/id.h"
#include "core/sched/shape.h"

namespace stoker::sched {

using NodeNumber = std::size_t;  // in the order in which nodes first joined

struct GpuClaim {
  std::size_t position = 0;  // among its node's GPUs
  Portion portion;
};

// What one worker holds of its node: an allocation in the scheduler's own terms.
struct Claim {
  NodeNumber node = 0;
  TenantId tenant;
  MilliCpu cpu;
  Bytes memory;
  std::vector<GpuClaim> gpus;
};

struct GpuOccupancy {
  Hold hold = Hold::None;
  SliceMask slices = 0;
  MilliGpu free = kWholeGpu;  // by amounts, for costs; the two below decide what fits
  Bytes memory;
  MilliGpu compute;
  TenantId sharer;  // none where tenants mix

  auto operator<=>(const GpuOccupancy&) const = default;
};

// The sum of the claims on a node. Room that is held for work overlaps the work that is leaving it, so the
// sum may pass what the node has; what fits it then fits both before and after.
struct Occupancy {
  MilliCpu cpu;
  Bytes memory;
  std::vector<GpuOccupancy> gpus;

  static Occupancy of_sound(const NodeKind& kind);  // an empty node, as if no GPU were quarantined
  void clear(const NodeKind& kind);
  void add(const NodeKind& kind, const Claim& claim);
  MilliGpu free_gpus() const;
  auto operator<=>(const Occupancy&) const = default;
};

// One worker that looks for room.
struct Seeker {
  const Shape* shape = nullptr;
  TenantId tenant;
  std::vector<GpuKind> barred;  // as by its tenant's limits
  GpuMask positions = kAllGpus;
};

// A node's room: its hardware and an occupancy, which may be an imagined one.
struct Space {
  const Hardware& hardware;
  const NodeKind& kind;
  const Occupancy& used;

  bool has_cpu_and_memory(MilliCpu cpu, Bytes memory) const;
  bool takes(std::size_t position, TenantId tenant, const Portion& portion) const;
  bool takes(const Claim& claim) const;

  // How many such workers could each have a portion of this GPU.
  int portions_on(std::size_t position, const Seeker& seeker) const;

  // How many such workers fit at once, up to `most`.
  int slots(const Seeker& seeker, int most) const;
};

}  // namespace stoker::sched
