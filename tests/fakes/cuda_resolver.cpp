// cuGetProcAddress.

#include "cuda_exports.h"
// It must follow the definition that cuda_exports.h makes.
#include <cudaTypedefs.h>

namespace {

struct Entry {
  std::string_view name;
  int version;
  bool is_per_thread;
  void* function;
};

// The cast fails unless NVIDIA's type for that name and version is the export's.
#define ROW(name, version, suffix, variant, is_per_thread)                                            \
  Entry {                                                                                             \
    #name, version, is_per_thread,                                                                    \
        reinterpret_cast<void*>(static_cast<PFN_##name##_v##version##variant>(name##suffix##variant)) \
  }
#define FIRST(name, version) ROW(name, version, , , false)
#define ENTRY(name, version, suffix) ROW(name, version, suffix, , false)
#define PER_THREAD(name, version, suffix, variant) ROW(name, version, suffix, variant, true)

// Each name's versions are in ascending order.
const Entry kEntries[] = {
    FIRST(cuArray3DCreate, 2000),
    ENTRY(cuArray3DCreate, 3020, _v2),
    FIRST(cuArrayCreate, 2000),
    ENTRY(cuArrayCreate, 3020, _v2),
    FIRST(cuArrayDestroy, 2000),
    FIRST(cuCheckpointProcessCheckpoint, 12080),
    FIRST(cuCheckpointProcessGetRestoreThreadId, 12080),
    FIRST(cuCheckpointProcessGetState, 12080),
    FIRST(cuCheckpointProcessLock, 12080),
    FIRST(cuCheckpointProcessRestore, 12080),
    FIRST(cuCheckpointProcessUnlock, 12080),
    FIRST(cuCtxCreate, 2000),
    ENTRY(cuCtxCreate, 3020, _v2),
    ENTRY(cuCtxCreate, 11040, _v3),
    ENTRY(cuCtxCreate, 12050, _v4),
    FIRST(cuCtxDestroy, 2000),
    ENTRY(cuCtxDestroy, 4000, _v2),
    FIRST(cuCtxGetCurrent, 4000),
    FIRST(cuCtxGetDevice, 2000),
    ENTRY(cuCtxGetDevice, 13000, _v2),
    FIRST(cuCtxGetId, 12000),
    FIRST(cuCtxGetLimit, 3010),
    FIRST(cuCtxPopCurrent, 2000),
    ENTRY(cuCtxPopCurrent, 4000, _v2),
    FIRST(cuCtxPushCurrent, 2000),
    ENTRY(cuCtxPushCurrent, 4000, _v2),
    FIRST(cuCtxSetCurrent, 4000),
    FIRST(cuCtxSetLimit, 3010),
    FIRST(cuCtxSynchronize, 2000),
    ENTRY(cuCtxSynchronize, 13000, _v2),
    FIRST(cuDeviceGet, 2000),
    FIRST(cuDeviceGetAttribute, 2000),
    FIRST(cuDeviceGetCount, 2000),
    FIRST(cuDeviceGetDefaultMemPool, 11020),
    FIRST(cuDeviceGetGraphMemAttribute, 11040),
    FIRST(cuDeviceGetMemPool, 11020),
    FIRST(cuDeviceGetName, 2000),
    FIRST(cuDeviceGetPCIBusId, 4010),
    FIRST(cuDeviceGetUuid, 9020),
    ENTRY(cuDeviceGetUuid, 11040, _v2),
    FIRST(cuDeviceGraphMemTrim, 11040),
    FIRST(cuDevicePrimaryCtxGetState, 7000),
    FIRST(cuDevicePrimaryCtxRelease, 7000),
    ENTRY(cuDevicePrimaryCtxRelease, 11000, _v2),
    FIRST(cuDevicePrimaryCtxReset, 7000),
    ENTRY(cuDevicePrimaryCtxReset, 11000, _v2),
    FIRST(cuDevicePrimaryCtxRetain, 7000),
    FIRST(cuDeviceSetMemPool, 11020),
    FIRST(cuDeviceTotalMem, 2000),
    ENTRY(cuDeviceTotalMem, 3020, _v2),
    FIRST(cuDriverGetVersion, 2020),
    FIRST(cuEventCreate, 2000),
    FIRST(cuEventDestroy, 2000),
    ENTRY(cuEventDestroy, 4000, _v2),
    FIRST(cuEventElapsedTime, 2000),
    ENTRY(cuEventElapsedTime, 12080, _v2),
    FIRST(cuEventQuery, 2000),
    FIRST(cuEventRecord, 2000),
    PER_THREAD(cuEventRecord, 7000, , _ptsz),
    FIRST(cuEventRecordWithFlags, 11010),
    PER_THREAD(cuEventRecordWithFlags, 11010, , _ptsz),
    FIRST(cuEventSynchronize, 2000),
    FIRST(cuFuncLoad, 12040),
    FIRST(cuGetErrorName, 6000),
    FIRST(cuGetErrorString, 6000),
    FIRST(cuGetExportTable, 3000),
    FIRST(cuGetProcAddress, 11030),
    ENTRY(cuGetProcAddress, 12000, _v2),
    FIRST(cuGraphAddKernelNode, 10000),
    ENTRY(cuGraphAddKernelNode, 12000, _v2),
    FIRST(cuGraphAddMemAllocNode, 11040),
    FIRST(cuGraphAddMemFreeNode, 11040),
    FIRST(cuGraphAddNode, 12020),
    ENTRY(cuGraphAddNode, 12030, _v2),
    FIRST(cuGraphAddChildGraphNode, 10000),
    FIRST(cuGraphChildGraphNodeGetGraph, 10000),
    FIRST(cuGraphCreate, 10000),
    FIRST(cuGraphGetNodes, 10000),
    FIRST(cuGraphMemAllocNodeGetParams, 11040),
    FIRST(cuGraphNodeGetType, 10000),
    FIRST(cuGraphDestroy, 10000),
    FIRST(cuGraphExecDestroy, 10000),
    FIRST(cuGraphInstantiate, 10000),
    ENTRY(cuGraphInstantiate, 11000, _v2),
    FIRST(cuGraphInstantiateWithFlags, 11040),
    FIRST(cuGraphInstantiateWithParams, 12000),
    PER_THREAD(cuGraphInstantiateWithParams, 12000, , _ptsz),
    FIRST(cuGraphLaunch, 10000),
    PER_THREAD(cuGraphLaunch, 10000, , _ptsz),
    FIRST(cuGraphUpload, 11010),
    PER_THREAD(cuGraphUpload, 11010, , _ptsz),
    FIRST(cuGreenCtxCreate, 12040),
    FIRST(cuGreenCtxDestroy, 12040),
    FIRST(cuInit, 2000),
    FIRST(cuIpcCloseMemHandle, 4010),
    FIRST(cuIpcGetMemHandle, 4010),
    FIRST(cuIpcOpenMemHandle, 4010),
    ENTRY(cuIpcOpenMemHandle, 11000, _v2),
    FIRST(cuKernelGetFunction, 12000),
    FIRST(cuLaunch, 2000),
    FIRST(cuLaunchCooperativeKernel, 9000),
    PER_THREAD(cuLaunchCooperativeKernel, 9000, , _ptsz),
    FIRST(cuLaunchCooperativeKernelMultiDevice, 9000),
    FIRST(cuLaunchGrid, 2000),
    FIRST(cuLaunchGridAsync, 2000),
    FIRST(cuLaunchHostFunc, 10000),
    PER_THREAD(cuLaunchHostFunc, 10000, , _ptsz),
    FIRST(cuLaunchKernel, 4000),
    PER_THREAD(cuLaunchKernel, 7000, , _ptsz),
    FIRST(cuLaunchKernelEx, 11060),
    PER_THREAD(cuLaunchKernelEx, 11060, , _ptsz),
    FIRST(cuLibraryGetKernel, 12000),
    FIRST(cuLibraryLoadData, 12000),
    FIRST(cuLibraryLoadFromFile, 12000),
    FIRST(cuLibraryUnload, 12000),
    FIRST(cuMemAddressFree, 10020),
    FIRST(cuMemAddressReserve, 10020),
    FIRST(cuMemAlloc, 2000),
    ENTRY(cuMemAlloc, 3020, _v2),
    FIRST(cuMemAllocAsync, 11020),
    PER_THREAD(cuMemAllocAsync, 11020, , _ptsz),
    FIRST(cuMemAllocFromPoolAsync, 11020),
    PER_THREAD(cuMemAllocFromPoolAsync, 11020, , _ptsz),
    ENTRY(cuMemAllocHost, 3020, _v2),
    FIRST(cuMemAllocManaged, 6000),
    FIRST(cuMemAllocPitch, 2000),
    ENTRY(cuMemAllocPitch, 3020, _v2),
    FIRST(cuMemCreate, 10020),
    FIRST(cuMemExportToShareableHandle, 10020),
    FIRST(cuMemFree, 2000),
    ENTRY(cuMemFree, 3020, _v2),
    FIRST(cuMemFreeAsync, 11020),
    PER_THREAD(cuMemFreeAsync, 11020, , _ptsz),
    FIRST(cuMemFreeHost, 2000),
    ENTRY(cuMemGetAddressRange, 3020, _v2),
    FIRST(cuMemGetAllocationGranularity, 10020),
    FIRST(cuMemGetDefaultMemPool, 13000),
    FIRST(cuMemGetInfo, 2000),
    ENTRY(cuMemGetInfo, 3020, _v2),
    FIRST(cuMemGetMemPool, 13000),
    FIRST(cuMemHostAlloc, 2020),
    FIRST(cuMemImportFromShareableHandle, 10020),
    FIRST(cuMemMap, 10020),
    FIRST(cuMemMapArrayAsync, 11010),
    PER_THREAD(cuMemMapArrayAsync, 11010, , _ptsz),
    FIRST(cuMemPoolCreate, 11020),
    FIRST(cuMemPoolDestroy, 11020),
    FIRST(cuMemPoolGetAttribute, 11020),
    FIRST(cuMemPoolSetAttribute, 11020),
    FIRST(cuMemPoolTrimTo, 11020),
    FIRST(cuMemRelease, 10020),
    FIRST(cuMemRetainAllocationHandle, 11000),
    FIRST(cuMemSetAccess, 10020),
    FIRST(cuMemSetMemPool, 13000),
    FIRST(cuMemUnmap, 10020),
    ENTRY(cuMemcpyDtoD, 3020, _v2),
    PER_THREAD(cuMemcpyDtoD, 7000, _v2, _ptds),
    ENTRY(cuMemcpyDtoDAsync, 3020, _v2),
    PER_THREAD(cuMemcpyDtoDAsync, 7000, _v2, _ptsz),
    ENTRY(cuMemcpyDtoH, 3020, _v2),
    PER_THREAD(cuMemcpyDtoH, 7000, _v2, _ptds),
    ENTRY(cuMemcpyDtoHAsync, 3020, _v2),
    PER_THREAD(cuMemcpyDtoHAsync, 7000, _v2, _ptsz),
    ENTRY(cuMemcpyHtoD, 3020, _v2),
    PER_THREAD(cuMemcpyHtoD, 7000, _v2, _ptds),
    ENTRY(cuMemcpyHtoDAsync, 3020, _v2),
    PER_THREAD(cuMemcpyHtoDAsync, 7000, _v2, _ptsz),
    ENTRY(cuMemsetD16, 3020, _v2),
    PER_THREAD(cuMemsetD16, 7000, _v2, _ptds),
    ENTRY(cuMemsetD32, 3020, _v2),
    PER_THREAD(cuMemsetD32, 7000, _v2, _ptds),
    FIRST(cuMemsetD32Async, 3020),
    PER_THREAD(cuMemsetD32Async, 7000, , _ptsz),
    ENTRY(cuMemsetD8, 3020, _v2),
    PER_THREAD(cuMemsetD8, 7000, _v2, _ptds),
    FIRST(cuMemsetD8Async, 3020),
    PER_THREAD(cuMemsetD8Async, 7000, , _ptsz),
    FIRST(cuMipmappedArrayCreate, 5000),
    FIRST(cuMipmappedArrayDestroy, 5000),
    FIRST(cuModuleGetFunction, 2000),
    FIRST(cuModuleGetLoadingMode, 11070),
    FIRST(cuModuleLoad, 2000),
    FIRST(cuModuleLoadData, 2000),
    FIRST(cuModuleLoadDataEx, 2010),
    FIRST(cuModuleLoadFatBinary, 2000),
    FIRST(cuModuleUnload, 2000),
    FIRST(cuParamSetv, 2000),
    FIRST(cuStreamBeginCapture, 10000),
    PER_THREAD(cuStreamBeginCapture, 10000, , _ptsz),
    ENTRY(cuStreamBeginCapture, 10010, _v2),
    PER_THREAD(cuStreamBeginCapture, 10010, _v2, _ptsz),
    FIRST(cuStreamBeginCaptureToGraph, 12030),
    PER_THREAD(cuStreamBeginCaptureToGraph, 12030, , _ptsz),
    FIRST(cuStreamCreate, 2000),
    FIRST(cuStreamCreateWithPriority, 5050),
    FIRST(cuStreamDestroy, 2000),
    ENTRY(cuStreamDestroy, 4000, _v2),
    FIRST(cuStreamEndCapture, 10000),
    PER_THREAD(cuStreamEndCapture, 10000, , _ptsz),
    FIRST(cuStreamGetCtx, 9020),
    PER_THREAD(cuStreamGetCtx, 9020, , _ptsz),
    FIRST(cuStreamGetDevice, 12080),
    PER_THREAD(cuStreamGetDevice, 12080, , _ptsz),
    FIRST(cuStreamGetId, 12000),
    PER_THREAD(cuStreamGetId, 12000, , _ptsz),
    FIRST(cuStreamIsCapturing, 10000),
    PER_THREAD(cuStreamIsCapturing, 10000, , _ptsz),
    FIRST(cuStreamQuery, 2000),
    PER_THREAD(cuStreamQuery, 7000, , _ptsz),
    FIRST(cuStreamSynchronize, 2000),
    PER_THREAD(cuStreamSynchronize, 7000, , _ptsz),
    FIRST(cuStreamWaitEvent, 3020),
    PER_THREAD(cuStreamWaitEvent, 7000, , _ptsz),
    FIRST(cuThreadExchangeStreamCaptureMode, 10010),
};

CUresult resolve(const char* name, void** function, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult* outcome) {
  static const int driver_version = [] {
    int newest = 0;
    cuDriverGetVersion(&newest);
    return newest;
  }();
  if (name == nullptr || function == nullptr || version > driver_version ||
      flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const bool wants_per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  const Entry* best = nullptr;
  CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (const Entry& entry : kEntries) {
    if (entry.name != name || entry.version > driver_version) {
      continue;
    }
    if (entry.version <= version && (wants_per_thread || !entry.is_per_thread)) {
      best = &entry;
    }
    found = best != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  }
  *function = best != nullptr ? best->function : nullptr;
  if (outcome != nullptr) {
    *outcome = found;
  }
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  return resolve(name, function, version, flags, nullptr);
}

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* outcome) {
  return resolve(name, function, version, flags, outcome);
}
