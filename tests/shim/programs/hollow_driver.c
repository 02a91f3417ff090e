// A libcuda that does next to nothing, and so builds for any C library and costs no time. It has what the
// fake driver lacks: modules with a size, a resolver that hands out other addresses than it exports, and a
// newer call.

#include <stdlib.h>
#include <string.h>

#define MIB (1UL << 20)

static size_t used;

int cuCtxGetCurrent(void** context) {
  *context = &used;
  return 0;
}

int cuCtxGetDevice(int* device) {
  *device = 0;
  return 0;
}

int cuDeviceGetUuid(char* uuid, int device) {
  memset(uuid, device, 16);
  return 0;
}

int cuStreamGetCtx(void* stream, void** context) {
  return cuCtxGetCurrent(context);
}

int cuEventCreate(void** event, unsigned flags) {
  return cuCtxGetCurrent(event);
}

int cuEventRecord(void* event, void* stream) {
  return 0;
}

int cuEventQuery(void* event) {
  return 0;
}

int cuStreamQuery(void* stream) {
  return 0;
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  return 0;
}

int cuLaunchKernel(void) {
  return 0;
}

int cuMemAlloc_v2(unsigned long long* address, size_t size) {
  static unsigned long long next;
  *address = next += 2 * MIB;
  return 0;
}

int cuMemFree_v2(unsigned long long address) {
  return 0;
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  *total = 1024 * MIB;
  *free = *total - used;
  return 0;
}

// The image is two numbers of MiB: the module's, and what a neighbour allocates while it loads.
int cuModuleLoadData(size_t* module, const char* image) {
  const char* second = strchr(image, ' ');
  *module = atoi(image) * MIB;
  used += *module + atoi(second) * MIB;
  return 0;
}

int cuModuleUnload(size_t module) {
  used -= module;
  return 0;
}

static int allocate_privately(unsigned long long* address, size_t size) {
  return cuMemAlloc_v2(address, size);
}

static int allocate_in_a_new_way(void) {
  return 42;
}

int cuGetProcAddress(const char* name, void** function, int version, unsigned long flags) {
  *function = version < 14000 ? (void*)allocate_privately : (void*)allocate_in_a_new_way;
  return 0;
}
