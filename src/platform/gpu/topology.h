#pragma once

#include <span>

#include "platform/gpu/nvml.h"

namespace stoker {

// Gives real GPUs their links to each other and their NUMA nodes. What the driver will not say stays unknown,
// since a GPU is of use without it.
void discover_topology(const Nvml& nvml, const Path& pci_devices, std::span<NodeGpu> gpus);

}  // namespace stoker
