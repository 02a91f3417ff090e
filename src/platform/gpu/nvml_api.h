#pragma once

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
}

}  // namespace stoker::nvml
