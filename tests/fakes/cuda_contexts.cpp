// Initialisation, devices, contexts, modules and checkpoints.

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "cuda_exports.h"

const int fake::kNoDriver = CUDA_ERROR_NO_DEVICE;
const int fake::kTooSmall = CUDA_ERROR_INVALID_VALUE;

namespace {

using fake::Payload;
using fake::Text;

bool has_begun = false;
bool is_forked = false;

// Holds as much of this process's own memory as a checkpoint has saved, so that its cgroup pays for it.
bool hold_memory(std::size_t size) {
  static void* held = MAP_FAILED;
  static std::size_t held_size = 0;
  if (held != MAP_FAILED) {
    munmap(held, held_size);
  }
  held_size = size;
  held = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (held != MAP_FAILED) {
    std::memset(held, 1, size);
  }
  return held != MAP_FAILED || size == 0;
}

void serve_checkpoints(int connection) {
  constexpr std::string_view kTake = "take ";
  for (std::string order; fake::read_line(connection, order);) {
    std::string answer = std::to_string(gettid());
    if (order.starts_with(kTake)) {
      answer = hold_memory(std::stoull(order.substr(kTake.size()))) ? "1" : "0";
    } else if (order == "open") {
      answer = fake::try_nodes();
      std::ranges::replace(answer, '\n', '\t');
    }
    fake::write_all(connection, answer + '\n');
  }
}

void start_thread_without_signals(int connection) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(serve_checkpoints, connection).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

CUresult copy_uuid(const fake::Reply& reply, CUuuid* uuid) {
  reply.payload.copy(uuid->bytes, sizeof uuid->bytes);
  return reply;
}

CUresult describe(CUresult status, const char** text) {
  switch (static_cast<int>(status)) {
#define NAMED(name) \
  case name:        \
    *text = #name;  \
    return CUDA_SUCCESS
    NAMED(CUDA_SUCCESS);
    NAMED(CUDA_ERROR_INVALID_VALUE);
    NAMED(CUDA_ERROR_OUT_OF_MEMORY);
    NAMED(CUDA_ERROR_NOT_INITIALIZED);
    NAMED(CUDA_ERROR_NO_DEVICE);
    NAMED(CUDA_ERROR_INVALID_DEVICE);
    NAMED(CUDA_ERROR_INVALID_CONTEXT);
    NAMED(CUDA_ERROR_ECC_UNCORRECTABLE);
    NAMED(CUDA_ERROR_OPERATING_SYSTEM);
    NAMED(CUDA_ERROR_INVALID_HANDLE);
    NAMED(CUDA_ERROR_ILLEGAL_STATE);
    NAMED(CUDA_ERROR_NOT_READY);
    NAMED(CUDA_ERROR_ILLEGAL_ADDRESS);
    NAMED(CUDA_ERROR_LAUNCH_FAILED);
    NAMED(CUDA_ERROR_NOT_SUPPORTED);
    NAMED(CUDA_ERROR_UNKNOWN);
    default:
      *text = nullptr;
      return CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

CUresult cuInit(unsigned flags) {
  if (is_forked) {
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  const int connection = fake::attach("cuda");
  if (connection >= 0) {
    has_begun = true;
    pthread_atfork(nullptr, nullptr, [] { is_forked = has_begun; });
    start_thread_without_signals(connection);
  }
  const std::string nodes = fake::try_nodes();
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool launches_block = std::getenv("CUDA_LAUNCH_BLOCKING") != nullptr;
  return ASK(flags, visible != nullptr, visible, launches_block, Payload{nodes.data(), nodes.size()});
}

CUresult cuGetErrorName(CUresult status, const char** text) { return describe(status, text); }
CUresult cuGetErrorString(CUresult status, const char** text) { return describe(status, text); }
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuDriverGetVersion(int* version) { return ASK().into(version); }

CUresult cuDeviceGetCount(int* count) { return ASK().into(count); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return ASK(ordinal).into(device); }
CUresult cuDeviceGetName(char* name, int size, CUdevice device) { return ASK(device).into(Text(name, size)); }
CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice device) { return ASK(device).into(Text(id, size)); }
TWINS(cuDeviceGetUuid, _v2, (CUuuid * uuid, CUdevice device), copy_uuid(ASK(device), uuid))
CUresult cuDeviceTotalMem(unsigned* bytes, CUdevice device) { return ASK(device).into(bytes); }
CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) { return ASK(device).into(bytes); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return ASK(attribute, device).into(value);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return ASK(device).into(context); }
TWINS(cuDevicePrimaryCtxRelease, _v2, (CUdevice device), ASK(device))
TWINS(cuDevicePrimaryCtxReset, _v2, (CUdevice device), ASK(device))
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return ASK(device).into(flags, active);
}
TWINS(cuCtxCreate, _v2, (CUcontext * context, unsigned, CUdevice device), ASK(device).into(context))
CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam*, int, unsigned, CUdevice device) {
  return ASK(device).into(context);
}
CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
  return ASK(device).into(context);
}
CUresult cuGreenCtxCreate(CUgreenCtx* context, CUdevResourceDesc, CUdevice device, unsigned) {
  return ASK(device).into(context);
}
CUresult cuGreenCtxDestroy(CUgreenCtx context) { return ASK(context); }
TWINS(cuCtxDestroy, _v2, (CUcontext context), ASK(context))
TWINS(cuCtxPushCurrent, _v2, (CUcontext context), ASK(context))
TWINS(cuCtxPopCurrent, _v2, (CUcontext * context), ASK().into(context))
CUresult cuCtxSetCurrent(CUcontext context) { return ASK(context); }
CUresult cuCtxGetCurrent(CUcontext* context) { return ASK().into(context); }
CUresult cuCtxGetDevice(CUdevice* device) { return ASK().into(device); }
CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) { return ASK(context).into(device); }
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) { return ASK(context).into(id); }
CUresult cuCtxSynchronize() { return ASK(); }
CUresult cuCtxSynchronize_v2(CUcontext context) { return ASK(context); }
CUresult cuCtxSetLimit(CUlimit limit, size_t value) { return ASK(limit, value); }
CUresult cuCtxGetLimit(size_t* value, CUlimit limit) { return ASK(limit).into(value); }

CUresult cuModuleLoad(CUmodule* loaded, const char*) { return ASK().into(loaded); }
CUresult cuModuleLoadData(CUmodule* loaded, const void*) { return ASK().into(loaded); }
CUresult cuModuleLoadFatBinary(CUmodule* loaded, const void*) { return ASK().into(loaded); }
CUresult cuModuleLoadDataEx(CUmodule* loaded, const void*, unsigned, CUjit_option*, void**) {
  return ASK().into(loaded);
}
CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) { return ASK().into(mode); }
CUresult cuModuleUnload(CUmodule loaded) { return ASK(loaded); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule loaded, const char* name) {
  return ASK(loaded, name).into(function);
}
CUresult cuLibraryLoadData(CUlibrary* library, const void*, CUjit_option*, void**, unsigned, CUlibraryOption*,
                           void**, unsigned) {
  return ASK().into(library);
}
CUresult cuLibraryLoadFromFile(CUlibrary* library, const char*, CUjit_option*, void**, unsigned,
                               CUlibraryOption*, void**, unsigned) {
  return ASK().into(library);
}
CUresult cuFuncLoad(CUfunction function) { return ASK(function); }
CUresult cuLibraryUnload(CUlibrary library) { return ASK(library); }
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return ASK(library, name).into(kernel);
}
CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) { return ASK(kernel).into(function); }

CUresult cuCheckpointProcessGetRestoreThreadId(int pid, int* thread) { return ASK(pid).into(thread); }
CUresult cuCheckpointProcessGetState(int pid, CUprocessState* state) { return ASK(pid).into(state); }
CUresult cuCheckpointProcessLock(int pid, CUcheckpointLockArgs* options) {
  return ASK(pid, options != nullptr ? options->timeoutMs : 0);
}
CUresult cuCheckpointProcessCheckpoint(int pid, CUcheckpointCheckpointArgs*) { return ASK(pid); }
CUresult cuCheckpointProcessRestore(int pid, CUcheckpointRestoreArgs* options) {
  const CUcheckpointRestoreArgs given = options != nullptr ? *options : CUcheckpointRestoreArgs{};
  return ASK(pid, Payload{given.gpuPairs, given.gpuPairsCount * sizeof(CUcheckpointGpuPair)});
}
CUresult cuCheckpointProcessUnlock(int pid, CUcheckpointUnlockArgs*) { return ASK(pid); }
