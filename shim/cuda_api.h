#pragma once

#include <cstddef>
#include <cstdint>

// What the shim uses of the CUDA driver's interface.
namespace stoker::shim {

enum class Status : int {
  Success = 0,         // = CUDA_SUCCESS
  OutOfMemory = 2,     // = CUDA_ERROR_OUT_OF_MEMORY
  NotInitialized = 3,  // = CUDA_ERROR_NOT_INITIALIZED
  NotReady = 600,      // = CUDA_ERROR_NOT_READY
};

using Device = int;
using Address = unsigned long long;
using MemoryHandle = unsigned long long;
using Array = struct OpaqueArray*;  // mipmapped or not
using Code = struct OpaqueCode*;    // a module or a library
using Context = struct OpaqueContext*;
using Event = struct OpaqueEvent*;
using Function = struct OpaqueFunction*;
using Graph = struct OpaqueGraph*;
using GraphExec = struct OpaqueGraphExec*;
using GraphNode = struct OpaqueGraphNode*;
using GreenContext = struct OpaqueGreenContext*;
using Pool = struct OpaquePool*;
using Stream = struct OpaqueStream*;

constexpr std::uintptr_t kLegacyStream = 1;     // = (unsigned long)CU_STREAM_LEGACY
constexpr std::uintptr_t kPerThreadStream = 2;  // = (unsigned long)CU_STREAM_PER_THREAD
constexpr std::uint64_t kWantsPerThread = 2;    // = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
constexpr int kProcessorCount = 16;             // = CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
constexpr int kThreadsPerProcessor = 39;        // = CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR
constexpr int kStackLimit = 0;                  // = CU_LIMIT_STACK_SIZE
constexpr int kPrintLimit = 1;                  // = CU_LIMIT_PRINTF_FIFO_SIZE
constexpr int kHeapLimit = 2;                   // = CU_LIMIT_MALLOC_HEAP_SIZE
constexpr int kOnDevice = 1;                    // = CU_MEM_LOCATION_TYPE_DEVICE
constexpr int kManaged = 2;                     // = CU_MEM_ALLOCATION_TYPE_MANAGED
constexpr int kPoolReserved = 5;                // = CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
constexpr int kPoolUsed = 7;                    // = CU_MEMPOOL_ATTR_USED_MEM_CURRENT
constexpr int kGraphReserved = 2;               // = CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT
constexpr int kChildGraphNode = 4;              // = CU_GRAPH_NODE_TYPE_GRAPH
constexpr int kAllocationNode = 10;             // = CU_GRAPH_NODE_TYPE_MEM_ALLOC
constexpr std::uint64_t kAlsoUpload = 2;        // = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD
constexpr int kNotInstantiated = 1;             // = CUDA_GRAPH_INSTANTIATE_ERROR
constexpr int kMapOperation = 1;                // = CU_MEM_OPERATION_TYPE_MAP
constexpr int kRelaxedCapture = 2;              // = CU_STREAM_CAPTURE_MODE_RELAXED
constexpr int kNotCapturing = 0;                // = CU_STREAM_CAPTURE_STATUS_NONE
constexpr int kLazyLoading = 2;                 // = CU_MODULE_LAZY_LOADING
constexpr unsigned kUntimedEvent = 2;           // = CU_EVENT_DISABLE_TIMING
constexpr unsigned kLayeredArray = 0x01;        // = CUDA_ARRAY3D_LAYERED
constexpr unsigned kCubeArray = 0x04;           // = CUDA_ARRAY3D_CUBEMAP
constexpr unsigned kSparseArray = 0x40;         // = CUDA_ARRAY3D_SPARSE
constexpr unsigned kDeferredArray = 0x80;       // = CUDA_ARRAY3D_DEFERRED_MAPPING

enum class Format : int {
  Unsigned8 = 0x01,   // = CU_AD_FORMAT_UNSIGNED_INT8
  Unsigned16 = 0x02,  // = CU_AD_FORMAT_UNSIGNED_INT16
  Unsigned32 = 0x03,  // = CU_AD_FORMAT_UNSIGNED_INT32
  Signed8 = 0x08,     // = CU_AD_FORMAT_SIGNED_INT8
  Signed16 = 0x09,    // = CU_AD_FORMAT_SIGNED_INT16
  Signed32 = 0x0a,    // = CU_AD_FORMAT_SIGNED_INT32
  Half = 0x10,        // = CU_AD_FORMAT_HALF
  Float = 0x20,       // = CU_AD_FORMAT_FLOAT
};

struct Uuid {  // = CUuuid
  unsigned char bytes[16];
};

struct Location {  // = CUmemLocation
  int type;
  int id;
};

struct MemoryProperties {  // = CUmemAllocationProp
  int type;
  int handle_types;
  Location location;
  std::uint64_t reserved[2];
};

struct PoolProperties {  // = CUmemPoolProps
  int type;
  int handle_types;
  Location location;
  std::uint64_t reserved[9];
};

struct AllocationNode {  // = CUDA_MEM_ALLOC_NODE_PARAMS
  PoolProperties pool;
  const void* access;
  std::size_t access_count;
  std::size_t size;
  Address address;
};

struct ArrayShape {  // = CUDA_ARRAY_DESCRIPTOR
  std::size_t width;
  std::size_t height;
  Format format;
  unsigned channels;
};

struct OldArrayShape {  // = CUDA_ARRAY_DESCRIPTOR_v1
  unsigned width;
  unsigned height;
  Format format;
  unsigned channels;
};

struct VolumeShape {  // = CUDA_ARRAY3D_DESCRIPTOR
  std::size_t width;
  std::size_t height;
  std::size_t depth;
  Format format;
  unsigned channels;
  unsigned flags;
};

struct OldVolumeShape {  // = CUDA_ARRAY3D_DESCRIPTOR_v1
  unsigned width;
  unsigned height;
  unsigned depth;
  Format format;
  unsigned channels;
  unsigned flags;
};

struct ArrayMapping {  // = CUarrayMapInfo
  int resource_type;
  Array array;
  std::uint64_t reserved_part[5];
  int operation;
  int handle_type;
  MemoryHandle handle;
  std::uint64_t reserved[3];
};

struct Instantiation {  // = CUDA_GRAPH_INSTANTIATE_PARAMS
  std::uint64_t flags;
  Stream stream;
  GraphNode faulty;
  int result;
};

struct LaunchConfig {  // = CUlaunchConfig
  unsigned reserved_shape[7];
  Stream stream;
  std::uint64_t reserved[2];
};

struct DeviceLaunch {  // = CUDA_LAUNCH_PARAMS
  Function function;
  unsigned reserved_shape[7];
  Stream stream;
  void** arguments;
};

// A call that has a twin in which stream 0 is the thread's own stream.
#define STOKER_TWINS(X, name, since, ...) \
  X(name, since, __VA_ARGS__)             \
  X(name##_ptsz, (since) < 7000 ? 7000 : (since), __VA_ARGS__)

#define STOKER_KERNEL_SHAPE unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned

// The calls that the shim stands in for, each with the version from which its base name means it.
// clang-format off
#define STOKER_CUDA_HOOKS(X) \
  X(cuGetProcAddress, 11030, const char*, void**, int, std::uint64_t) \
  X(cuGetProcAddress_v2, 12000, const char*, void**, int, std::uint64_t, int*) \
  X(cuMemGetInfo, 2000, unsigned*, unsigned*) \
  X(cuMemGetInfo_v2, 3020, std::size_t*, std::size_t*) \
  X(cuDeviceTotalMem, 2000, unsigned*, Device) \
  X(cuDeviceTotalMem_v2, 3020, std::size_t*, Device) \
  X(cuMemAlloc, 2000, unsigned*, unsigned) \
  X(cuMemAlloc_v2, 3020, Address*, std::size_t) \
  X(cuMemAllocPitch, 2000, unsigned*, unsigned*, unsigned, unsigned, unsigned) \
  X(cuMemAllocPitch_v2, 3020, Address*, std::size_t*, std::size_t, std::size_t, unsigned) \
  X(cuMemAllocManaged, 6000, Address*, std::size_t, unsigned) \
  X(cuMemFree, 2000, unsigned) \
  X(cuMemFree_v2, 3020, Address) \
  X(cuArrayCreate, 2000, Array*, const OldArrayShape*) \
  X(cuArrayCreate_v2, 3020, Array*, const ArrayShape*) \
  X(cuArray3DCreate, 2000, Array*, const OldVolumeShape*) \
  X(cuArray3DCreate_v2, 3020, Array*, const VolumeShape*) \
  X(cuMipmappedArrayCreate, 5000, Array*, const VolumeShape*, unsigned) \
  X(cuArrayDestroy, 2000, Array) \
  X(cuMipmappedArrayDestroy, 5000, Array) \
  STOKER_TWINS(X, cuMemAllocAsync, 11020, Address*, std::size_t, Stream) \
  STOKER_TWINS(X, cuMemAllocFromPoolAsync, 11020, Address*, std::size_t, Pool, Stream) \
  STOKER_TWINS(X, cuMemFreeAsync, 11020, Address, Stream) \
  X(cuMemPoolCreate, 11020, Pool*, const PoolProperties*) \
  X(cuMemPoolDestroy, 11020, Pool) \
  X(cuMemPoolTrimTo, 11020, Pool, std::size_t) \
  X(cuDeviceGetDefaultMemPool, 11020, Pool*, Device) \
  X(cuDeviceGetMemPool, 11020, Pool*, Device) \
  X(cuMemGetDefaultMemPool, 13000, Pool*, Location*, int) \
  X(cuMemGetMemPool, 13000, Pool*, Location*, int) \
  STOKER_TWINS(X, cuStreamSynchronize, 2000, Stream) \
  X(cuEventSynchronize, 2000, Event) \
  X(cuCtxSynchronize, 2000, void) \
  X(cuCtxSynchronize_v2, 13000, Context) \
  X(cuMemCreate, 10020, MemoryHandle*, std::size_t, const MemoryProperties*, unsigned long long) \
  X(cuMemRetainAllocationHandle, 11000, MemoryHandle*, void*) \
  X(cuMemRelease, 10020, MemoryHandle) \
  X(cuMemMap, 10020, Address, std::size_t, std::size_t, MemoryHandle, unsigned long long) \
  X(cuMemUnmap, 10020, Address, std::size_t) \
  STOKER_TWINS(X, cuMemMapArrayAsync, 11010, ArrayMapping*, unsigned, Stream) \
  X(cuGraphInstantiate, 10000, GraphExec*, Graph, GraphNode*, char*, std::size_t) \
  X(cuGraphInstantiate_v2, 11000, GraphExec*, Graph, GraphNode*, char*, std::size_t) \
  X(cuGraphInstantiateWithFlags, 11040, GraphExec*, Graph, unsigned long long) \
  STOKER_TWINS(X, cuGraphInstantiateWithParams, 12000, GraphExec*, Graph, Instantiation*) \
  STOKER_TWINS(X, cuGraphUpload, 11010, GraphExec, Stream) \
  STOKER_TWINS(X, cuGraphLaunch, 10000, GraphExec, Stream) \
  X(cuGraphExecDestroy, 10000, GraphExec) \
  X(cuDeviceGraphMemTrim, 11040, Device) \
  X(cuCtxCreate, 2000, Context*, unsigned, Device) \
  X(cuCtxCreate_v2, 3020, Context*, unsigned, Device) \
  X(cuCtxCreate_v3, 11040, Context*, void*, int, unsigned, Device) \
  X(cuCtxCreate_v4, 12050, Context*, void*, unsigned, Device) \
  X(cuCtxDestroy, 2000, Context) \
  X(cuCtxDestroy_v2, 4000, Context) \
  X(cuCtxSetLimit, 3010, int, std::size_t) \
  X(cuDevicePrimaryCtxRetain, 7000, Context*, Device) \
  X(cuDevicePrimaryCtxRelease, 7000, Device) \
  X(cuDevicePrimaryCtxRelease_v2, 11000, Device) \
  X(cuDevicePrimaryCtxReset, 7000, Device) \
  X(cuDevicePrimaryCtxReset_v2, 11000, Device) \
  X(cuGreenCtxCreate, 12040, GreenContext*, void*, Device, unsigned) \
  X(cuGreenCtxDestroy, 12040, GreenContext) \
  X(cuModuleLoad, 2000, Code*, const char*) \
  X(cuModuleLoadData, 2000, Code*, const void*) \
  X(cuModuleLoadDataEx, 2010, Code*, const void*, unsigned, int*, void**) \
  X(cuModuleLoadFatBinary, 2000, Code*, const void*) \
  X(cuModuleUnload, 2000, Code) \
  X(cuLibraryLoadData, 12000, Code*, const void*, int*, void**, unsigned, int*, void**, unsigned) \
  X(cuLibraryLoadFromFile, 12000, Code*, const char*, int*, void**, unsigned, int*, void**, unsigned) \
  X(cuLibraryUnload, 12000, Code) \
  X(cuFuncLoad, 12040, Function) \
  STOKER_TWINS(X, cuLaunchKernel, 4000, Function, STOKER_KERNEL_SHAPE, Stream, void**, void**) \
  STOKER_TWINS(X, cuLaunchKernelEx, 11060, const LaunchConfig*, Function, void**, void**) \
  STOKER_TWINS(X, cuLaunchCooperativeKernel, 9000, Function, STOKER_KERNEL_SHAPE, Stream, void**) \
  X(cuLaunchCooperativeKernelMultiDevice, 9000, DeviceLaunch*, unsigned, unsigned) \
  X(cuLaunch, 2000, Function) \
  X(cuLaunchGrid, 2000, Function, int, int) \
  X(cuLaunchGridAsync, 2000, Function, int, int, Stream) \
  STOKER_TWINS(X, cuStreamBeginCapture, 10000, Stream) \
  STOKER_TWINS(X, cuStreamBeginCapture_v2, 10010, Stream, int) \
  STOKER_TWINS(X, cuStreamBeginCaptureToGraph, 12030, Stream, Graph, const GraphNode*, const void*, std::size_t, int) \
  STOKER_TWINS(X, cuStreamEndCapture, 10000, Stream, Graph*) \
  X(cuStreamDestroy, 2000, Stream) \
  X(cuStreamDestroy_v2, 4000, Stream)

// Those that it only makes.
#define STOKER_CUDA_CALLS(X) \
  X(cuDeviceGetUuid, 0, Uuid*, Device) \
  X(cuDeviceGetAttribute, 0, int*, int, Device) \
  X(cuDevicePrimaryCtxGetState, 0, Device, unsigned*, int*) \
  X(cuDeviceGetGraphMemAttribute, 0, Device, int, void*) \
  X(cuCtxGetCurrent, 0, Context*) \
  X(cuCtxSetCurrent, 0, Context) \
  X(cuCtxGetDevice, 0, Device*) \
  X(cuCtxPushCurrent_v2, 0, Context) \
  X(cuCtxPopCurrent_v2, 0, Context*) \
  X(cuMemPoolGetAttribute, 0, Pool, int, void*) \
  X(cuModuleGetLoadingMode, 0, int*) \
  X(cuStreamGetCtx, 0, Stream, Context*) \
  X(cuStreamQuery, 0, Stream) \
  X(cuStreamIsCapturing, 0, Stream, int*) \
  X(cuThreadExchangeStreamCaptureMode, 0, int*) \
  X(cuEventCreate, 0, Event*, unsigned) \
  X(cuEventRecord, 0, Event, Stream) \
  X(cuEventQuery, 0, Event) \
  X(cuEventDestroy_v2, 0, Event) \
  X(cuGraphGetNodes, 0, Graph, GraphNode*, std::size_t*) \
  X(cuGraphNodeGetType, 0, GraphNode, int*) \
  X(cuGraphChildGraphNodeGetGraph, 0, GraphNode, Graph*) \
  X(cuGraphMemAllocNodeGetParams, 0, GraphNode, AllocationNode*)
// clang-format on

#define STOKER_DECLARE(name, since, ...) extern "C" [[gnu::visibility("default")]] Status name(__VA_ARGS__);
STOKER_CUDA_HOOKS(STOKER_DECLARE)
STOKER_CUDA_CALLS(STOKER_DECLARE)
#undef STOKER_DECLARE

}  // namespace stoker::shim
