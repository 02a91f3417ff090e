#pragma once

#include <cstdint>

#include "shim/cuda_api.h"
#include "shim/nvml_api.h"

// Reaches the driver's own functions. They are looked up when one is first needed, in the libraries that the
// program has loaded, so the shim loads with any driver and with none.
namespace stoker::shim {

#define STOKER_HOOKS(X) STOKER_CUDA_HOOKS(X) STOKER_NVML_HOOKS(X)
#define STOKER_ALL_CALLS(X) STOKER_HOOKS(X) STOKER_CUDA_CALLS(X) STOKER_NVML_CALLS(X)

// The hooks come first.
enum class Call : std::uint8_t {
#define STOKER_NAME(name, ...) name,
  STOKER_ALL_CALLS(STOKER_NAME)
#undef STOKER_NAME
};

using SymbolFinder = void* (*)(void*, const char*);

// The C library's dlsym.
SymbolFinder real_dlsym();

// Null if the library is not loaded or is too old to have it.
void* real_address(Call call);

template <typename Signature>
struct Real;

template <typename Result, typename... Parameters>
struct Real<Result(Parameters...)> {
  Result operator()(Parameters... arguments) const {
    const auto function = reinterpret_cast<Result (*)(Parameters...)>(real_address(call));
    return function == nullptr ? Result::NotInitialized : function(arguments...);
  }

  Call call;
};

#define REAL(name) (Real<decltype(name)>{Call::name})

inline bool ok(Status status) {
  return status == Status::Success;
}

// The shim's own calls are never the per-thread twins, so it spells out which stream 0 means.
Stream or_legacy(Stream stream);
Stream or_per_thread(Stream stream);

// Whether work given to the stream would be recorded, or refused because of a recording, and not run.
bool is_capturing(Stream stream);

// While one exists, no call of this thread can invalidate a capture on another stream.
class RelaxedCapture {
 public:
  RelaxedCapture() : changed_(ok(REAL(cuThreadExchangeStreamCaptureMode)(&mode_))) {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  int mode_ = kRelaxedCapture;
  bool changed_;
};

// Makes a context current for a while.
class InContext {
 public:
  explicit InContext(Context context);
  InContext(const InContext&) = delete;
  ~InContext();

 private:
  bool pushed_ = false;
};

struct Place {
  Context context = nullptr;
  Device device = 0;
};

Status find_current_place(Place& place);
Status find_place_of(Stream stream, Place& place);

}  // namespace stoker::shim
