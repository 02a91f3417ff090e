#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/resources.h"
#include "platform/os/file.h"

namespace stoker {

struct NumaNode {
  std::vector<int> cpus;
  Bytes memory;
};

using NumaNodes = std::map<int, NumaNode>;

// Those that have any of the `usable` CPUs, with only these. Empty unless there are several to choose from.
NumaNodes read_numa_nodes(const std::vector<int>& usable, const Path& folder = "/sys/devices/system/node");

// The CPUs of the allocation's NUMA node, as a cpuset lists them. Empty if it has none, or outgrows it.
std::string cpus_beside_gpus(const NumaNodes& nodes, const Allocation& allocation);

// That NUMA node itself. Memory only prefers it, so this holds for an allocation that outgrows it too.
std::string memory_beside_gpus(const NumaNodes& nodes, const Allocation& allocation);

}  // namespace stoker
