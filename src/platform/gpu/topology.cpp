#include "platform/gpu/topology.h"

#include <algorithm>

#include "base/text.h"

namespace stoker {
namespace {

// The kernel says -1 where the firmware does not tell it.
std::optional<int> numa_node_of(const Path& pci_device) {
  const std::int64_t node =
      parse_integer(trim(read_file(pci_device / "numa_node").value_or(""))).value_or(-1);
  return node >= 0 ? std::optional(static_cast<int>(node)) : std::nullopt;
}

int nvlinks_between(const NvmlWiring& from, const NvmlWiring& to) {
  const auto direct = std::ranges::count(from.nvlink_peers, to.pci_address);
  return static_cast<int>(direct) + std::min(from.links_to_switches, to.links_to_switches);
}

}  // namespace

void discover_topology(const Nvml& nvml, const Path& pci_devices, std::span<NodeGpu> gpus) {
  std::vector<std::pair<Gpu*, NvmlWiring>> known;
  for (NodeGpu& found : gpus) {
    if (std::optional<NvmlWiring> wiring = nvml.wiring(found.gpu.index)) {
      found.gpu.numa_node = numa_node_of(pci_devices / wiring->pci_address);
      known.emplace_back(&found.gpu, std::move(*wiring));
    }
  }
  for (const auto& [gpu, wiring] : known) {
    for (const auto& [peer, peer_wiring] : known) {
      const std::optional<PciePath> path =
          peer == gpu ? std::nullopt : nvml.pcie_path(gpu->index, peer->index);
      if (path) {
        gpu->links.push_back({peer->index, *path, nvlinks_between(wiring, peer_wiring)});
      }
    }
  }
}

}  // namespace stoker
