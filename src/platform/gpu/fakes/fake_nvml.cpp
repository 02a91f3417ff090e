// An NVML whose machine is described by the environment, which it reads at each call.
//
//   FAKE_NVML_GPUS=2           how many GPUs there are; none by default
//   FAKE_NVML_NAME=...         their product name; NVIDIA A100-SXM4-80GB by default
//   FAKE_NVML_MEMORY_MIB=...   their memory; 81920 by default
//   FAKE_NVML_MINORS=1,0       their device numbers, in the order of their indexes; the indexes by default
//   FAKE_NVML_LOST=1           the indexes of those that have fallen off the bus
//   FAKE_NVML_MIG=0,1          the indexes of those in MIG mode; without it, the model has no MIG
//   FAKE_NVML_INIT_ERROR=18    what nvmlInit_v2 returns
//   FAKE_NVML_BRIDGED=2        how many NVLinks join each even GPU to the next
//   FAKE_NVML_SWITCHED=12      how many NVLinks join each GPU to switches instead
//
// GPU N has the UUID GPU-fa4e0000-0000-0000-0000-00000000000N, and is on PCI bus 0x1a + N. Each two share a
// PCIe switch, and each four a socket.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "platform/gpu/nvml_api.h"

namespace stoker::nvml {

struct Device {
  unsigned index;
};

namespace {

constexpr unsigned kMaxGpus = 64;

std::array<Device, kMaxGpus> devices;
int open_sessions = 0;

std::vector<unsigned> numbers(const char* variable) {
  std::vector<unsigned> values;
  const char* text = std::getenv(variable);
  while (text != nullptr && *text != '\0') {
    char* end = nullptr;
    values.push_back(static_cast<unsigned>(std::strtoul(text, &end, 10)));
    text = *end == ',' ? end + 1 : nullptr;
  }
  return values;
}

unsigned number(const char* variable, unsigned otherwise) {
  const std::vector<unsigned> values = numbers(variable);
  return values.empty() ? otherwise : values.front();
}

bool lists(const char* variable, unsigned index) {
  return std::ranges::count(numbers(variable), index) > 0;
}

unsigned gpu_count() {
  return std::min(number("FAKE_NVML_GPUS", 0), kMaxGpus);
}

PciInfo pci_of(unsigned index) {
  constexpr unsigned kFirstBus = 0x1a;
  return {.bus = kFirstBus + index};
}

Status copy_text(const char* text, char* buffer, unsigned length) {
  if (open_sessions == 0) {
    return Status::Uninitialized;
  }
  if (std::strlen(text) >= length) {
    return Status::InsufficientSize;
  }
  std::memcpy(buffer, text, std::strlen(text) + 1);
  return Status::Success;
}

template <typename Value>
Status answer(Value* output, const Value& value) {
  if (open_sessions == 0) {
    return Status::Uninitialized;
  }
  *output = value;
  return Status::Success;
}

}  // namespace

extern "C" {

Status nvmlInit_v2() {
  const auto status = static_cast<Status>(number("FAKE_NVML_INIT_ERROR", 0));
  if (status == Status::Success) {
    ++open_sessions;
  }
  return status;
}

Status nvmlShutdown() {
  if (open_sessions == 0) {
    return Status::Uninitialized;
  }
  --open_sessions;
  return Status::Success;
}

const char* nvmlErrorString(Status status) {
  switch (status) {
    case Status::NoPermission:
      return "Insufficient Permissions";
    case Status::GpuIsLost:
      return "GPU is lost";
    default:
      return "Unknown Error";
  }
}

Status nvmlSystemGetDriverVersion(char* version, unsigned length) {
  return copy_text(FAKE_DRIVER_VERSION, version, length);
}

Status nvmlDeviceGetCount_v2(unsigned* count) {
  return answer(count, gpu_count());
}

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device** device) {
  if (index >= gpu_count()) {
    return Status::InvalidArgument;
  }
  if (lists("FAKE_NVML_LOST", index)) {
    return Status::GpuIsLost;
  }
  devices[index].index = index;
  return answer(device, &devices[index]);
}

Status nvmlDeviceGetName(Device* /*device*/, char* name, unsigned length) {
  const char* chosen = std::getenv("FAKE_NVML_NAME");
  return copy_text(chosen != nullptr ? chosen : "NVIDIA A100-SXM4-80GB", name, length);
}

Status nvmlDeviceGetUUID(Device* device, char* uuid, unsigned length) {
  std::array<char, kTextBytes> text{};
  std::snprintf(text.data(), text.size(), "GPU-fa4e0000-0000-0000-0000-%012u", device->index);
  return copy_text(text.data(), uuid, length);
}

Status nvmlDeviceGetMinorNumber(Device* device, unsigned* minor) {
  const std::vector<unsigned> minors = numbers("FAKE_NVML_MINORS");
  return answer(minor, device->index < minors.size() ? minors[device->index] : device->index);
}

Status nvmlDeviceGetMemoryInfo(Device* /*device*/, Memory* memory) {
  const unsigned long long total = static_cast<unsigned long long>(number("FAKE_NVML_MEMORY_MIB", 81920))
                                   << 20;
  return answer(memory, Memory{.total = total, .free = total, .used = 0});
}

Status nvmlDeviceGetMigMode(Device* device, unsigned* current, unsigned* pending) {
  if (std::getenv("FAKE_NVML_MIG") == nullptr) {
    return Status::NotSupported;
  }
  *pending = lists("FAKE_NVML_MIG", device->index) ? kMigEnabled : 0;
  return answer(current, *pending);
}

Status nvmlDeviceGetPciInfo_v3(Device* device, PciInfo* pci) {
  return answer(pci, pci_of(device->index));
}

Status nvmlDeviceGetTopologyCommonAncestor(Device* one, Device* other, Ancestor* ancestor) {
  if (one->index / 2 == other->index / 2) {
    return answer(ancestor, Ancestor::OneSwitch);
  }
  return answer(ancestor, one->index / 4 == other->index / 4 ? Ancestor::NumaNode : Ancestor::System);
}

Status nvmlDeviceGetNvLinkState(Device* /*device*/, unsigned link, unsigned* state) {
  const unsigned links = number("FAKE_NVML_SWITCHED", number("FAKE_NVML_BRIDGED", 0));
  return links == 0 ? Status::NotSupported : answer(state, link < links ? kLinkActive : 0);
}

Status nvmlDeviceGetNvLinkRemoteDeviceType(Device* /*device*/, unsigned /*link*/, LinkEnd* end) {
  return answer(end, number("FAKE_NVML_SWITCHED", 0) > 0 ? LinkEnd::Switch : LinkEnd::Gpu);
}

Status nvmlDeviceGetNvLinkRemotePciInfo_v2(Device* device, unsigned /*link*/, PciInfo* pci) {
  return answer(pci, pci_of(number("FAKE_NVML_SWITCHED", 0) > 0 ? kMaxGpus : device->index ^ 1U));
}

}  // extern "C"

}  // namespace stoker::nvml
