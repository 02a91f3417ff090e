#pragma once

#include <array>
#include <cstdint>

// What parking uses of CUDA and NVML, so that the build needs no CUDA toolkit.
namespace stoker::checkpoint {

enum class Status : int {
  Success = 0,         // = CUDA_SUCCESS
  InvalidValue = 1,    // = CUDA_ERROR_INVALID_VALUE
  OutOfMemory = 2,     // = CUDA_ERROR_OUT_OF_MEMORY
  NotInitialized = 3,  // = CUDA_ERROR_NOT_INITIALIZED
  NotFound = 500,      // = CUDA_ERROR_NOT_FOUND
  NotReady = 600,      // = CUDA_ERROR_NOT_READY
  NotSupported = 801,  // = CUDA_ERROR_NOT_SUPPORTED
};

struct Uuid {  // = CUuuid
  std::array<char, 16> bytes;
};

struct GpuPair {  // = CUcheckpointGpuPair
  Uuid from;
  Uuid to;
};

struct LockArgs {  // = CUcheckpointLockArgs
  unsigned timeout_ms;
  unsigned reserved0;
  std::array<std::uint64_t, 7> reserved1;
};

struct SaveArgs {  // = CUcheckpointCheckpointArgs
  std::array<std::uint64_t, 8> reserved;
};

struct RestoreArgs {  // = CUcheckpointRestoreArgs
  GpuPair* pairs;
  unsigned pair_count;
  std::array<char, 44> reserved0;
  std::uint64_t reserved1;
};

struct UnlockArgs {  // = CUcheckpointUnlockArgs
  std::array<std::uint64_t, 8> reserved;
};

enum class NvmlStatus : int {
  Success = 0,       // = NVML_SUCCESS
  NotSupported = 3,  // = NVML_ERROR_NOT_SUPPORTED
};

struct NvmlDevice;

struct NvmlMemory {  // = nvmlMemory_t
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct NvmlProcess {  // = nvmlProcessInfo_t
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};

constexpr unsigned long long kNoFigure =
    ~0ULL;                   // = static_cast<unsigned long long>(NVML_VALUE_NOT_AVAILABLE)
constexpr int kEnabled = 1;  // = NVML_FEATURE_ENABLED

// Stoker takes their types, and their addresses from dlsym.
// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
extern "C" {
Status cuInit(unsigned flags);
Status cuGetErrorString(Status status, const char** text);
Status cuDeviceGetCount(int* count);
Status cuDeviceGet(int* device, int ordinal);
Status cuDeviceGetUuid(Uuid* uuid, int device);
Status cuCheckpointProcessGetRestoreThreadId(int pid, int* thread);
Status cuCheckpointProcessLock(int pid, LockArgs* args);
Status cuCheckpointProcessCheckpoint(int pid, SaveArgs* args);
Status cuCheckpointProcessRestore(int pid, RestoreArgs* args);
Status cuCheckpointProcessUnlock(int pid, UnlockArgs* args);

NvmlStatus nvmlInit_v2();
NvmlStatus nvmlDeviceGetHandleByUUID(const char* uuid, NvmlDevice** device);
NvmlStatus nvmlDeviceGetMemoryInfo(NvmlDevice* device, NvmlMemory* memory);
NvmlStatus nvmlDeviceGetPersistenceMode(NvmlDevice* device, int* mode);
NvmlStatus nvmlDeviceGetComputeRunningProcesses_v3(NvmlDevice* device, unsigned* count, NvmlProcess* list);
NvmlStatus nvmlDeviceGetGraphicsRunningProcesses_v3(NvmlDevice* device, unsigned* count, NvmlProcess* list);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stoker::checkpoint
