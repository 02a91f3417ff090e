// A libcuda that does next to nothing, and so builds for any C library and costs no time. It has what the
// fake driver lacks: code with a size, resolvers that hand out other addresses than it exports, and a newer
// call.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB (1UL << 20)

static size_t used;
int unloads;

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
  ++unloads;
  return 0;
}

int cuModuleGetLoadingMode(int* mode) {
  *mode = getenv("CUDA_MODULE_LOADING") == NULL ? 2 : 1;
  return 0;
}

int cuLibraryLoadData(size_t* library, const char* image) {
  return cuModuleLoadData(library, image);
}

int cuLibraryLoadFromFile(size_t* library, const char* image) {
  return cuModuleLoadData(library, image);
}

int cuLibraryUnload(size_t library) {
  return cuModuleUnload(library);
}

// A function's handle is its size.
int cuFuncLoad(size_t function) {
  used += function;
  return 0;
}

int cuStreamBeginCapture_v2(void* stream, int mode) {
  return 0;
}

int cuDriverGetVersion(int* version) {
  *version = 99000;
  return 0;
}

static int find_no_device(void) {
  return 100;
}

// Prints each question and who put it, so that a real CUDA runtime can be watched as it starts.
int cuGetProcAddress_v2(const char* name, void** function, int version, unsigned long flags, int* outcome) {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  printf("%s,%d,%lu,%s\n", name, version, flags, caller.dli_fname);
  *function = strcmp(name, "cuGetProcAddress") == 0     ? (void*)cuGetProcAddress_v2
              : strcmp(name, "cuDriverGetVersion") == 0 ? (void*)cuDriverGetVersion
                                                        : (void*)find_no_device;
  if (outcome != NULL) {
    *outcome = 0;
  }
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
