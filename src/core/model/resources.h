#pragma once

#include <optional>
#include <vector>

#include "base/units.h"
#include "core/model/gpu.h"

namespace stoker {

constexpr MilliCpu kDefaultCpuReserved{125};
constexpr Bytes kDefaultMemoryReserved = mebibytes(256);
constexpr MilliCpu kLeastDefaultCpuCap = kOneCpu * 2;
constexpr Bytes kLeastDefaultMemoryCap = gibibytes(4);

// What one replica asks for. CPU or memory that is given is both reserved and capped; otherwise little is
// reserved, and the replica may burst to its GPUs' part of the node.
struct ResourceRequest {
  std::optional<MilliCpu> cpu;
  std::optional<Bytes> memory;
  GpuRequest gpu;

  MilliCpu cpu_reserved() const { return cpu.value_or(kDefaultCpuReserved); }
  Bytes memory_reserved() const { return memory.value_or(kDefaultMemoryReserved); }
  bool operator==(const ResourceRequest&) const = default;
};

// What one replica holds on its node.
struct Allocation {
  MilliCpu cpu_reserved;
  MilliCpu cpu_cap;
  Bytes memory_reserved;
  Bytes memory_cap;
  std::vector<GpuGrant> gpus;
  std::optional<int> numa_node;  // of its GPUs, if they have one in common: its CPUs and memory belong there

  bool operator==(const Allocation&) const = default;
};

}  // namespace stoker
