#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/model/gpu.h"

// What simulated GPUs have in common with the machines that they stand for.
namespace stoker {

// Empty for a model without MIG.
std::vector<MigProfile> simulated_mig_profiles(std::string_view model);

// Gives each of a node's GPUs its links and its NUMA node. Neighbours share a PCIe switch, and the pairs are
// divided between two sockets. Eight V100s have a DGX-1's mesh, and later data-centre models have NVSwitch.
void wire_simulated_gpus(std::span<Gpu> gpus);

}  // namespace stoker
