#include "shim/driver.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <bit>

#pragma weak dlvsym  // musl lacks it

namespace stoker::shim {
namespace {

#ifdef __x86_64__
constexpr const char* kFirstGlibc = "GLIBC_2.2.5";
#else
constexpr const char* kFirstGlibc = "GLIBC_2.17";
#endif

#define STOKER_TEXT(name, ...) #name,
constexpr std::array kNames{STOKER_ALL_CALLS(STOKER_TEXT)};
#undef STOKER_TEXT

std::atomic<SymbolFinder> libc_dlsym;
std::atomic<void*> cuda_library;
std::atomic<void*> nvml_library;
std::array<std::atomic<void*>, kNames.size()> addresses;

// The handle is never closed, so that what was found in it stays there.
void* loaded_library(std::atomic<void*>& handle, const char* name) {
  if (handle == nullptr) {
    handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  }
  return handle;
}

[[gnu::noinline]] void* look_up(const char* name) {
  void* library = name[0] == 'c' ? loaded_library(cuda_library, "libcuda.so.1")
                                 : loaded_library(nvml_library, "libnvidia-ml.so.1");
  void* address = library == nullptr ? nullptr : real_dlsym()(library, name);
  if (address == nullptr) {
    dlerror();  // or the program would take our failure for its own
  }
  return address;
}

}  // namespace

SymbolFinder real_dlsym() {
  if (libc_dlsym == nullptr) {
    libc_dlsym =
        dlvsym == nullptr ? dlsym : reinterpret_cast<SymbolFinder>(dlvsym(RTLD_NEXT, "dlsym", kFirstGlibc));
  }
  return libc_dlsym;
}

void* real_address(Call call) {
  const auto index = static_cast<std::size_t>(call);
  void* address = addresses[index].load(std::memory_order_acquire);
  if (address == nullptr) [[unlikely]] {
    address = look_up(kNames[index]);
    addresses[index] = address;
  }
  return address;
}

Stream or_legacy(Stream stream) {
  return stream == nullptr ? std::bit_cast<Stream>(kLegacyStream) : stream;
}

Stream or_per_thread(Stream stream) {
  return stream == nullptr ? std::bit_cast<Stream>(kPerThreadStream) : stream;
}

bool is_capturing(Stream stream) {
  int state = kNotCapturing;
  return !ok(REAL(cuStreamIsCapturing)(stream, &state)) || state != kNotCapturing;
}

RelaxedCapture::~RelaxedCapture() {
  if (changed_) {
    REAL(cuThreadExchangeStreamCaptureMode)(&mode_);
  }
}

InContext::InContext(Context context) {
  Context current = nullptr;
  REAL(cuCtxGetCurrent)(&current);
  pushed_ = current != context && ok(REAL(cuCtxPushCurrent_v2)(context));
}

InContext::~InContext() {
  if (pushed_) {
    Context ours = nullptr;
    REAL(cuCtxPopCurrent_v2)(&ours);
  }
}

Status find_current_place(Place& place) {
  const Status status = REAL(cuCtxGetCurrent)(&place.context);
  return ok(status) ? REAL(cuCtxGetDevice)(&place.device) : status;
}

Status find_place_of(Stream stream, Place& place) {
  if (const Status status = REAL(cuStreamGetCtx)(stream, &place.context); !ok(status)) {
    return status;
  }
  const InContext inside(place.context);
  return REAL(cuCtxGetDevice)(&place.device);
}

}  // namespace stoker::shim
