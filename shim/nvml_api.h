#pragma once

// What the shim uses of NVML's interface.
namespace stoker::shim {

enum class NvmlStatus : int {
  Success = 0,           // = NVML_SUCCESS
  NotInitialized = 1,    // = NVML_ERROR_UNINITIALIZED
  InvalidArgument = 2,   // = NVML_ERROR_INVALID_ARGUMENT
  NotSupported = 3,      // = NVML_ERROR_NOT_SUPPORTED
  InsufficientSize = 7,  // = NVML_ERROR_INSUFFICIENT_SIZE
};

using NvmlDevice = struct OpaqueNvmlDevice*;

struct NvmlMemory {  // = nvmlMemory_t
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct NvmlMemory2 {  // = nvmlMemory_v2_t
  unsigned version;
  unsigned long long total;
  unsigned long long set_aside;
  unsigned long long free;
  unsigned long long used;
};

struct NvmlProcess {  // = nvmlProcessInfo_v1_t
  unsigned pid;
  unsigned long long memory;
};

struct NvmlProcess2 {  // = nvmlProcessInfo_v2_t
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance = ~0U;  // none
  unsigned compute_instance = ~0U;
};

// clang-format off
#define STOKER_PROCESS_LISTS(X, name) \
  X(name, 0, NvmlDevice, unsigned*, NvmlProcess*) \
  X(name##_v2, 0, NvmlDevice, unsigned*, NvmlProcess2*) \
  X(name##_v3, 0, NvmlDevice, unsigned*, NvmlProcess2*)

#define STOKER_NVML_HOOKS(X) \
  X(nvmlDeviceGetMemoryInfo, 0, NvmlDevice, NvmlMemory*) \
  X(nvmlDeviceGetMemoryInfo_v2, 0, NvmlDevice, NvmlMemory2*) \
  STOKER_PROCESS_LISTS(X, nvmlDeviceGetComputeRunningProcesses) \
  STOKER_PROCESS_LISTS(X, nvmlDeviceGetGraphicsRunningProcesses) \
  STOKER_PROCESS_LISTS(X, nvmlDeviceGetMPSComputeRunningProcesses) \
  X(nvmlDeviceGetRunningProcessDetailList, 0, NvmlDevice, void*) \
  X(nvmlDeviceGetProcessUtilization, 0, NvmlDevice, void*, unsigned*, unsigned long long) \
  X(nvmlDeviceGetProcessesUtilizationInfo, 0, NvmlDevice, void*)

#define STOKER_NVML_CALLS(X) X(nvmlDeviceGetUUID, 0, NvmlDevice, char*, unsigned)
// clang-format on

#define STOKER_DECLARE(name, since, ...) \
  extern "C" [[gnu::visibility("default")]] NvmlStatus name(__VA_ARGS__);
STOKER_NVML_HOOKS(STOKER_DECLARE)
STOKER_NVML_CALLS(STOKER_DECLARE)
#undef STOKER_DECLARE

}  // namespace stoker::shim
