#include "platform/gpu/topology.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace stoker {
namespace {

using nvml::Status;

constexpr unsigned kMaxNvlinks = 36;

struct Wiring {
  Gpu* gpu = nullptr;
  nvml::Device* device = nullptr;
  std::string pci_address;                // as sysfs writes it
  std::vector<std::string> nvlink_peers;  // the PCI address at the far end of each direct link
  int links_to_switches = 0;
};

std::string pci_address(const nvml::PciInfo& pci) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
}

void add_nvlink(const Nvml& nvml, Wiring& wiring, unsigned link) {
  unsigned state = 0;
  if (CALL_NVML(nvml, nvmlDeviceGetNvLinkState, wiring.device, link, &state) != Status::Success ||
      state != nvml::kLinkActive) {
    return;
  }
  nvml::LinkEnd end = nvml::LinkEnd::Unknown;
  nvml::PciInfo far{};
  CALL_NVML(nvml, nvmlDeviceGetNvLinkRemoteDeviceType, wiring.device, link, &end);
  // A virtual machine may not show its switches, so that a link leads to nothing that can be named.
  if (end == nvml::LinkEnd::Switch ||
      CALL_NVML(nvml, nvmlDeviceGetNvLinkRemotePciInfo_v2, wiring.device, link, &far) != Status::Success) {
    ++wiring.links_to_switches;
  } else {
    wiring.nvlink_peers.push_back(pci_address(far));
  }
}

std::optional<Wiring> find_wiring(const Nvml& nvml, Gpu& gpu) {
  nvml::Device* device = nvml.find(gpu.index, gpu.uuid).value_or(nullptr);
  nvml::PciInfo pci{};
  if (device == nullptr || CALL_NVML(nvml, nvmlDeviceGetPciInfo_v3, device, &pci) != Status::Success) {
    return std::nullopt;
  }
  Wiring wiring{&gpu, device, pci_address(pci)};
  for (unsigned link = 0; link < kMaxNvlinks; ++link) {
    add_nvlink(nvml, wiring, link);
  }
  // For a driver that does not say what a link leads to.
  if (wiring.links_to_switches == 0) {
    wiring.links_to_switches = static_cast<int>(nvml.field(device, nvml::kLinksToSwitchesField).value_or(0));
  }
  return wiring;
}

std::optional<int> numa_node_of(const Nvml& nvml, const Wiring& wiring, const Path& pci_devices) {
  // The kernel says -1 where the firmware does not tell it.
  if (const Result<std::string> text = read_file(pci_devices / wiring.pci_address / "numa_node")) {
    const std::int64_t node = parse_integer(trim(*text)).value_or(-1);
    return node >= 0 ? std::optional(static_cast<int>(node)) : std::nullopt;
  }
  unsigned long nodes = 0;
  CALL_NVML(nvml, nvmlDeviceGetMemoryAffinity, wiring.device, 1U, &nodes, nvml::kNodeScope);
  return std::has_single_bit(nodes) ? std::optional(std::countr_zero(nodes)) : std::nullopt;
}

std::optional<PciePath> pcie_path(const Nvml& nvml, const Wiring& from, const Wiring& to) {
  nvml::Ancestor ancestor = nvml::Ancestor::System;
  if (CALL_NVML(nvml, nvmlDeviceGetTopologyCommonAncestor, from.device, to.device, &ancestor) !=
      Status::Success) {
    return std::nullopt;
  }
  switch (ancestor) {
    case nvml::Ancestor::Board:
      return PciePath::Board;
    case nvml::Ancestor::OneSwitch:
      return PciePath::OneSwitch;
    case nvml::Ancestor::Switches:
      return PciePath::Switches;
    case nvml::Ancestor::HostBridge:
      return PciePath::HostBridge;
    case nvml::Ancestor::NumaNode:
      return PciePath::NumaNode;
    default:
      return PciePath::CrossSocket;
  }
}

// Links count only if traffic may use them. MIG forbids that too, but only until it is turned off.
int nvlinks_between(const Nvml& nvml, const Wiring& from, const Wiring& to) {
  unsigned p2p = nvml::kP2pUnknown;
  const bool sliced = from.gpu->mig_mode == MigMode::On || to.gpu->mig_mode == MigMode::On;
  if (!sliced &&
      CALL_NVML(nvml, nvmlDeviceGetP2PStatus, from.device, to.device, nvml::kP2pOverNvlink, &p2p) ==
          Status::Success &&
      p2p != nvml::kP2pWorks && p2p != nvml::kP2pUnknown) {
    return 0;
  }
  const auto direct = std::ranges::count(from.nvlink_peers, to.pci_address);
  return static_cast<int>(direct) + std::min(from.links_to_switches, to.links_to_switches);
}

}  // namespace

void discover_topology(const Nvml& nvml, const Path& pci_devices, std::span<NodeGpu> gpus) {
  std::vector<Wiring> known;
  for (NodeGpu& found : gpus) {
    if (std::optional<Wiring> wiring = find_wiring(nvml, found.gpu)) {
      found.gpu.numa_node = numa_node_of(nvml, *wiring, pci_devices);
      known.push_back(std::move(*wiring));
    }
  }
  for (const Wiring& from : known) {
    for (const Wiring& to : known) {
      if (from.gpu == to.gpu) {
        continue;
      }
      const std::optional<PciePath> path = pcie_path(nvml, from, to);
      const int nvlinks = nvlinks_between(nvml, from, to);
      if (path || nvlinks > 0) {
        from.gpu->links.push_back({to.gpu->index, path.value_or(PciePath::CrossSocket), nvlinks});
      }
    }
  }
}

}  // namespace stoker
