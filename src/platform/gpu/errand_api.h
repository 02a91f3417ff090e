#pragma once

#include <cstddef>

// The part of CUDA's driver interface that diagnostics and scrubs use.
namespace stoker::errand {

enum class Status : int {
  Success = 0,             // = CUDA_SUCCESS
  InvalidValue = 1,        // = CUDA_ERROR_INVALID_VALUE
  OutOfMemory = 2,         // = CUDA_ERROR_OUT_OF_MEMORY
  DeviceUnavailable = 46,  // = CUDA_ERROR_DEVICE_UNAVAILABLE
  EccUncorrectable = 214,  // = CUDA_ERROR_ECC_UNCORRECTABLE
  OperatingSystem = 304,   // = CUDA_ERROR_OPERATING_SYSTEM
  NotFound = 500,          // = CUDA_ERROR_NOT_FOUND
  NotPermitted = 800,      // = CUDA_ERROR_NOT_PERMITTED
  NotSupported = 801,      // = CUDA_ERROR_NOT_SUPPORTED
  SystemNotReady = 802,    // = CUDA_ERROR_SYSTEM_NOT_READY
};

struct Context;
using Address = unsigned long long;

// Nothing defines these. Stoker takes their types, and their addresses from dlsym.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
Status cuInit(unsigned flags);
Status cuGetErrorName(Status status, const char** name);
Status cuDeviceGet(int* device, int ordinal);
Status cuDevicePrimaryCtxRetain(Context** context, int device);
Status cuCtxSetCurrent(Context* context);
Status cuCtxSynchronize();
Status cuMemAlloc_v2(Address* address, std::size_t bytes);
Status cuMemsetD8_v2(Address address, unsigned char value, std::size_t bytes);
Status cuMemcpyHtoD_v2(Address to, const void* from, std::size_t bytes);
Status cuMemcpyDtoH_v2(void* to, Address from, std::size_t bytes);
Status cuMemcpyDtoD_v2(Address to, Address from, std::size_t bytes);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stoker::errand
