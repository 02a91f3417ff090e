// Allocations, copies and fills.

#include <cstdlib>

#include "cuda_exports.h"

namespace {

using fake::Payload;
using fake::Reply;

CUresult copy_payload(const Reply& reply, void* target) {
  reply.payload.copy(static_cast<char*>(target), reply.payload.size());
  return reply;
}

CUresult allocate_on_host(const Reply& reply, void** pointer, size_t size) {
  if (reply.status == 0) {
    *pointer = std::malloc(size);
  }
  return reply;
}

template <typename Shape>
Reply create_flat_array(const char* name, const Shape* shape) {
  return fake::ask(name, shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0, 1);
}

template <typename Shape>
Reply create_array(const char* name, const Shape* shape, unsigned levels = 1) {
  return fake::ask(name, shape->Width, shape->Height, shape->Depth, shape->Format, shape->NumChannels,
                   shape->Flags, levels);
}

CUresult map_arrays(const char* name, const CUarrayMapInfo* changes, unsigned count) {
  CUresult status = CUDA_SUCCESS;
  for (const CUarrayMapInfo* each = changes; status == CUDA_SUCCESS && each != changes + count; ++each) {
    const bool maps = each->memOperationType == CU_MEM_OPERATION_TYPE_MAP;
    status = fake::ask(name, each->resource.array, maps ? each->memHandle.memHandle : 0);
  }
  return status;
}

// The others are of type int.
bool is_a_size(CUmemPool_attribute attribute) { return attribute >= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD; }

}  // namespace

CUresult cuMemGetInfo(unsigned* free, unsigned* total) { return ASK().into(free, total); }
CUresult cuMemGetInfo_v2(size_t* free, size_t* total) { return ASK().into(free, total); }
CUresult cuMemAlloc(CUdeviceptr_v1* address, unsigned size) { return ASK(size).into(address); }
CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) { return ASK(size).into(address); }
CUresult cuMemAllocPitch(CUdeviceptr_v1* address, unsigned* pitch, unsigned width, unsigned height,
                         unsigned element) {
  return ASK(width, height, element).into(address, pitch);
}
CUresult cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                            unsigned element) {
  return ASK(width, height, element).into(address, pitch);
}
CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned) { return ASK(size).into(address); }
CUresult cuMemFree(CUdeviceptr_v1 address) { return ASK(address); }
CUresult cuMemFree_v2(CUdeviceptr address) { return ASK(address); }
CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return ASK(address).into(base, size);
}

CUresult cuMemAllocHost_v2(void** pointer, size_t size) { return allocate_on_host(ASK(), pointer, size); }
CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned) {
  return allocate_on_host(ASK(), pointer, size);
}
CUresult cuMemFreeHost(void* pointer) {
  std::free(pointer);
  return ASK();
}

CUresult cuArrayCreate(CUarray* array, const CUDA_ARRAY_DESCRIPTOR_v1* shape) {
  return create_flat_array(__func__, shape).into(array);
}
CUresult cuArrayCreate_v2(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  return create_flat_array(__func__, shape).into(array);
}
CUresult cuArray3DCreate(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR_v1* shape) {
  return create_array(__func__, shape).into(array);
}
CUresult cuArray3DCreate_v2(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return create_array(__func__, shape).into(array);
}
CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                unsigned levels) {
  return create_array(__func__, shape, levels).into(array);
}
CUresult cuArrayDestroy(CUarray array) { return ASK(array); }
CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) { return ASK(array); }

TWINS(cuMemAllocAsync, _ptsz, (CUdeviceptr * address, size_t size, CUstream stream),
      ASK(size, stream).into(address))
TWINS(cuMemAllocFromPoolAsync, _ptsz,
      (CUdeviceptr * address, size_t size, CUmemoryPool pool, CUstream stream),
      ASK(size, pool, stream).into(address))
TWINS(cuMemFreeAsync, _ptsz, (CUdeviceptr address, CUstream stream), ASK(address, stream))
CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) { return ASK(device).into(pool); }
CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) { return ASK(device).into(pool); }
CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) { return ASK(device, pool); }
CUresult cuMemGetDefaultMemPool(CUmemoryPool* pool, CUmemLocation* place, CUmemAllocationType) {
  return ASK(place->type, place->id).into(pool);
}
CUresult cuMemGetMemPool(CUmemoryPool* pool, CUmemLocation* place, CUmemAllocationType) {
  return ASK(place->type, place->id).into(pool);
}
CUresult cuMemSetMemPool(CUmemLocation* place, CUmemAllocationType, CUmemoryPool pool) {
  return ASK(place->type, place->id, pool);
}
CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* wanted) {
  return ASK(wanted->location.type, wanted->location.id, wanted->maxSize).into(pool);
}
CUresult cuMemPoolDestroy(CUmemoryPool pool) { return ASK(pool); }
CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) { return ASK(pool, keep); }
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return ASK(pool, attribute, is_a_size(attribute) ? *static_cast<cuuint64_t*>(value) : 0);
}
CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  Reply reply = ASK(pool, attribute);
  return is_a_size(attribute) ? reply.into(static_cast<cuuint64_t*>(value))
                              : reply.into(static_cast<int*>(value));
}

CUresult cuMemGetAllocationGranularity(size_t* size, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return ASK().into(size);
}
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t, CUdeviceptr, unsigned long long) {
  return ASK(size).into(address);
}
CUresult cuMemAddressFree(CUdeviceptr address, size_t size) { return ASK(address, size); }
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* wanted,
                     unsigned long long) {
  return ASK(size, wanted->location.type, wanted->location.id).into(handle);
}
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { return ASK(handle); }
CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
  return ASK(address, size, offset, handle);
}
TWINS(cuMemMapArrayAsync, _ptsz, (CUarrayMapInfo * changes, unsigned count, CUstream),
      map_arrays(__func__, changes, count))
CUresult cuMemUnmap(CUdeviceptr address, size_t size) { return ASK(address, size); }
CUresult cuMemSetAccess(CUdeviceptr address, size_t, const CUmemAccessDesc*, size_t) { return ASK(address); }
CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return ASK(address).into(handle);
}

CUresult cuMemExportToShareableHandle(void* shared, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType, unsigned long long) {
  return ASK(handle).into(static_cast<int*>(shared));
}
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shared,
                                        CUmemAllocationHandleType) {
  return ASK(shared).into(handle);
}
CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return ASK(address).into(fake::Text(handle->reserved, sizeof handle->reserved));
}
TWINS(cuIpcOpenMemHandle, _v2, (CUdeviceptr * address, CUipcMemHandle handle, unsigned),
      ASK(static_cast<const char*>(handle.reserved)).into(address))
CUresult cuIpcCloseMemHandle(CUdeviceptr address) { return ASK(address); }

TWINS(cuMemcpyHtoD_v2, _ptds, (CUdeviceptr target, const void* source, size_t size),
      ASK(target, Payload{source, size}))
TWINS(cuMemcpyDtoH_v2, _ptds, (void* target, CUdeviceptr source, size_t size),
      copy_payload(ASK(source, size), target))
TWINS(cuMemcpyDtoD_v2, _ptds, (CUdeviceptr target, CUdeviceptr source, size_t size),
      ASK(target, source, size))
TWINS(cuMemcpyHtoDAsync_v2, _ptsz, (CUdeviceptr target, const void* source, size_t size, CUstream stream),
      ASK(target, stream, Payload{source, size}))
TWINS(cuMemcpyDtoHAsync_v2, _ptsz, (void* target, CUdeviceptr source, size_t size, CUstream stream),
      copy_payload(ASK(source, size, stream), target))
TWINS(cuMemcpyDtoDAsync_v2, _ptsz, (CUdeviceptr target, CUdeviceptr source, size_t size, CUstream),
      ASK(target, source, size))
TWINS(cuMemsetD8_v2, _ptds, (CUdeviceptr target, unsigned char value, size_t count),
      ASK(target, value, count, sizeof value))
TWINS(cuMemsetD16_v2, _ptds, (CUdeviceptr target, unsigned short value, size_t count),
      ASK(target, value, count, sizeof value))
TWINS(cuMemsetD32_v2, _ptds, (CUdeviceptr target, unsigned value, size_t count),
      ASK(target, value, count, sizeof value))
TWINS(cuMemsetD8Async, _ptsz, (CUdeviceptr target, unsigned char value, size_t count, CUstream),
      ASK(target, value, count, sizeof value))
TWINS(cuMemsetD32Async, _ptsz, (CUdeviceptr target, unsigned value, size_t count, CUstream),
      ASK(target, value, count, sizeof value))
