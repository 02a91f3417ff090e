#include "platform/gpu/nvml.h"

#include <dlfcn.h>
#include <link.h>

#include <array>

// Keeps a function's name and its type from drifting apart.
#define CALL_NVML(function, ...) call<decltype(nvml::function)>(#function __VA_OPT__(, ) __VA_ARGS__)

namespace stoker {

using nvml::Status;
using Text = std::array<char, nvml::kTextBytes>;

namespace {

std::string pci_address(const nvml::PciInfo& pci) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
}

}  // namespace

template <typename Function, typename... Args>
Status Nvml::call(const char* name, Args... args) const {
  auto* function = reinterpret_cast<Function*>(dlsym(library_, name));
  return function != nullptr ? function(args...) : Status::NotSupported;
}

std::unique_ptr<Nvml> Nvml::load(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  return std::unique_ptr<Nvml>(handle != nullptr ? new Nvml(handle) : nullptr);
}

Nvml::~Nvml() {
  if (initialised_) {
    CALL_NVML(nvmlShutdown);
  }
  dlclose(library_);
}

Path Nvml::file() const {
  link_map* loaded = nullptr;
  CHECK(dlinfo(library_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0);
  std::error_code ignored;
  return std::filesystem::weakly_canonical(loaded->l_name, ignored);
}

std::string Nvml::describe(Status status) const {
  auto* to_text = reinterpret_cast<decltype(nvml::nvmlErrorString)*>(dlsym(library_, "nvmlErrorString"));
  const char* text = to_text != nullptr ? to_text(status) : nullptr;
  return fmt::format("{} (NVML error {})", text != nullptr ? text : "Unknown Error",
                     static_cast<int>(status));
}

Result<> Nvml::check(Status status, std::string_view wanted) const {
  if (status != Status::Success) {
    return fail(ErrorCode::Unavailable, "cannot read {}: {}", wanted, describe(status));
  }
  return {};
}

Status Nvml::initialise() {
  const Status status = CALL_NVML(nvmlInit_v2);
  initialised_ = status == Status::Success;
  return status;
}

Result<std::string> Nvml::driver_version() const {
  Text version{};
  TRY(check(CALL_NVML(nvmlSystemGetDriverVersion, version.data(), nvml::kTextBytes),
            "the NVIDIA driver's version"));
  return std::string(version.data());
}

Result<int> Nvml::gpu_count() const {
  unsigned count = 0;
  TRY(check(CALL_NVML(nvmlDeviceGetCount_v2, &count), "the number of GPUs"));
  return static_cast<int>(count);
}

Result<NvmlGpu> Nvml::gpu(int index) const {
  nvml::Device* device = nullptr;
  Text name{};
  Text uuid{};
  nvml::Memory memory{};
  unsigned minor = 0;
  TRY(check(CALL_NVML(nvmlDeviceGetHandleByIndex_v2, static_cast<unsigned>(index), &device), "its state"));
  TRY(check(CALL_NVML(nvmlDeviceGetName, device, name.data(), nvml::kTextBytes), "its name"));
  TRY(check(CALL_NVML(nvmlDeviceGetUUID, device, uuid.data(), nvml::kTextBytes), "its UUID"));
  TRY(check(CALL_NVML(nvmlDeviceGetMinorNumber, device, &minor), "its device number"));

  unsigned mig_mode = 0;
  unsigned pending_mig_mode = 0;
  const Status mig_status = CALL_NVML(nvmlDeviceGetMigMode, device, &mig_mode, &pending_mig_mode);
  if (mig_status != Status::NotSupported) {
    TRY(check(mig_status, "its MIG mode"));
  }
  const bool mig_enabled = mig_mode == nvml::kMigEnabled;
  // Under MIG, only a privileged caller may ask about the whole GPU's memory.
  const Status memory_status = CALL_NVML(nvmlDeviceGetMemoryInfo, device, &memory);
  if (!mig_enabled) {
    TRY(check(memory_status, "its memory size"));
  }
  return NvmlGpu{name.data(), uuid.data(), Bytes{static_cast<std::int64_t>(memory.total)},
                 static_cast<int>(minor), mig_enabled};
}

nvml::Device* Nvml::find(int index) const {
  nvml::Device* device = nullptr;
  const Status status = CALL_NVML(nvmlDeviceGetHandleByIndex_v2, static_cast<unsigned>(index), &device);
  return status == Status::Success ? device : nullptr;
}

void Nvml::add_nvlink(NvmlWiring& wiring, nvml::Device* device, unsigned link) const {
  unsigned state = 0;
  if (CALL_NVML(nvmlDeviceGetNvLinkState, device, link, &state) != Status::Success ||
      state != nvml::kLinkActive) {
    return;
  }
  nvml::LinkEnd end = nvml::LinkEnd::Unknown;
  nvml::PciInfo far{};
  CALL_NVML(nvmlDeviceGetNvLinkRemoteDeviceType, device, link, &end);
  // A virtual machine may not show its switches, so that a link leads to nothing that can be named.
  if (end == nvml::LinkEnd::Switch ||
      CALL_NVML(nvmlDeviceGetNvLinkRemotePciInfo_v2, device, link, &far) != Status::Success) {
    ++wiring.links_to_switches;
  } else {
    wiring.nvlink_peers.push_back(pci_address(far));
  }
}

std::optional<NvmlWiring> Nvml::wiring(int index) const {
  nvml::Device* device = find(index);
  nvml::PciInfo pci{};
  if (device == nullptr || CALL_NVML(nvmlDeviceGetPciInfo_v3, device, &pci) != Status::Success) {
    return std::nullopt;
  }
  NvmlWiring found{pci_address(pci)};
  for (unsigned link = 0; link < nvml::kMaxNvlinks; ++link) {
    add_nvlink(found, device, link);
  }
  return found;
}

std::optional<PciePath> Nvml::pcie_path(int index, int other_index) const {
  nvml::Device* one = find(index);
  nvml::Device* other = find(other_index);
  nvml::Ancestor ancestor = nvml::Ancestor::System;
  if (one == nullptr || other == nullptr ||
      CALL_NVML(nvmlDeviceGetTopologyCommonAncestor, one, other, &ancestor) != Status::Success) {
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

}  // namespace stoker
