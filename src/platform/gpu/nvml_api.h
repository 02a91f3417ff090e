#pragma once

#include <array>

// The part of NVML's C interface that Stoker uses, so that the build needs no CUDA toolkit.
namespace stoker::nvml {

enum class Status : int {
  Success = 0,
  Uninitialized = 1,
  InvalidArgument = 2,
  NotSupported = 3,
  NoPermission = 4,
  InsufficientSize = 7,
  DriverNotLoaded = 9,
  GpuIsLost = 15,
  VersionMismatch = 18,
  GpuNotFound = 28,
};

struct Device;

struct Memory {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct PciInfo {
  std::array<char, 16> short_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> bus_id;
};

// The nearest thing that two GPUs both hang from.
enum class Ancestor : int {
  Board = 0,
  OneSwitch = 10,
  Switches = 20,
  HostBridge = 30,
  NumaNode = 40,
  System = 50
};

enum class LinkEnd : int { Gpu = 0, Switch = 2, Unknown = 0xff };

constexpr unsigned kMaxNvlinks = 36;
constexpr unsigned kLinkActive = 1;
constexpr unsigned kTextBytes = 96;  // enough for a name, a UUID or a version
constexpr unsigned kMigEnabled = 1;

// Only the fake defines these. Stoker takes their types, and their addresses from dlsym.
extern "C" {
Status nvmlInit_v2();
Status nvmlShutdown();
const char* nvmlErrorString(Status status);
Status nvmlSystemGetDriverVersion(char* version, unsigned length);
Status nvmlDeviceGetCount_v2(unsigned* count);
Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device** device);
Status nvmlDeviceGetName(Device* device, char* name, unsigned length);
Status nvmlDeviceGetUUID(Device* device, char* uuid, unsigned length);
Status nvmlDeviceGetMinorNumber(Device* device, unsigned* minor);
Status nvmlDeviceGetMemoryInfo(Device* device, Memory* memory);
Status nvmlDeviceGetMigMode(Device* device, unsigned* current, unsigned* pending);
Status nvmlDeviceGetPciInfo_v3(Device* device, PciInfo* pci);
Status nvmlDeviceGetTopologyCommonAncestor(Device* one, Device* other, Ancestor* ancestor);
Status nvmlDeviceGetNvLinkState(Device* device, unsigned link, unsigned* state);
Status nvmlDeviceGetNvLinkRemoteDeviceType(Device* device, unsigned link, LinkEnd* end);
Status nvmlDeviceGetNvLinkRemotePciInfo_v2(Device* device, unsigned link, PciInfo* pci);
}

}  // namespace stoker::nvml
