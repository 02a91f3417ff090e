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
std::atomic<bool> knows_cuda;
std::atomic<bool> knows_nvml;
std::array<std::atomic<void*>, kNames.size()> addresses;

bool is_cudas(const char* name) {
  return name[0] == 'c';
}

// All of a library's at once. The loader's lock would otherwise be wanted later, under one of ours, for which
// another library's constructor may be waiting. The handle is never closed, so what was found stays there.
[[gnu::noinline]] void look_up_all(bool of_cuda) {
  std::atomic<bool>& known = of_cuda ? knows_cuda : knows_nvml;
  if (known) {
    return;
  }
  if (void* library = dlopen(of_cuda ? "libcuda.so.1" : "libnvidia-ml.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    for (std::size_t i = 0; i < kNames.size(); ++i) {
      if (is_cudas(kNames[i]) == of_cuda) {
        addresses[i] = real_dlsym()(library, kNames[i]);
      }
    }
    known = true;
  }
  dlerror();  // or the program would take our failure for its own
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
    look_up_all(is_cudas(kNames[index]));
    address = addresses[index];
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
