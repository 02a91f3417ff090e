// Modules and libraries. Their size is measured, as the change in the GPU's free memory while they load.

#include <algorithm>

#include "shim/books.h"
#include "shim/pacer.h"

namespace stoker::shim {
namespace {

// Neighbours change that figure too. A change up to this is believed, and a larger one is checked.
constexpr std::uint64_t kBelievable = 4 * kMebibyte;

std::uint64_t free_memory() {
  const RelaxedCapture relaxed;
  std::size_t free = 0;
  std::size_t total = 0;
  REAL(cuMemGetInfo_v2)(&free, &total);
  return free;
}

// A module's variables can be of any size. To tell them from a neighbour's allocation it is unloaded, which
// gives back only its own memory, and loaded again.
template <typename Load, typename Unload>
Status load_measured(Holding& holding, Code* code, Load load, Unload unload) {
  const std::uint64_t before = free_memory();
  if (const Status status = load(); !ok(status)) {
    return status;
  }
  const std::uint64_t loaded = free_memory();
  const std::uint64_t taken = excess(before, loaded);
  if (taken <= kBelievable && make_room(holding.charge, taken)) {
    return Status::Success;
  }
  // Unloading waits for the context's work, which a capture does not survive.
  if (any_capture()) {
    holding.charge.settle(std::min(taken, kBelievable));
    return Status::Success;
  }
  const RelaxedCapture relaxed;
  unload(*code);
  const std::uint64_t size = std::min(taken, excess(free_memory(), loaded));
  return make_room(holding.charge, size) ? load() : Status::OutOfMemory;
}

template <typename Load, typename Unload, typename... Rest>
Status load_code(Load real, Unload unload, bool ends_with_context, Code* code, Rest... rest) {
  // A library may be loaded with no context, and then takes nothing yet.
  Place place;
  if (Share::find() == nullptr || code == nullptr || !ok(find_charged_place(place))) {
    return real(code, rest...);
  }
  place.context = ends_with_context ? place.context : nullptr;
  return acquire(Kind::Code, place, 0, [&](Holding& holding) {
    const Status status = load_measured(holding, code, [&] { return real(code, rest...); }, unload);
    holding.key = key_of(*code);
    return status;
  });
}

template <typename Load, typename... Rest>
Status load_module(Load real, Code* module, Rest... rest) {
  return load_code(real, REAL(cuModuleUnload), true, module, rest...);
}

// The CUDA runtime loads hundreds. Unless it is told to load them eagerly, none takes memory before it is
// used, and a change in free memory could only be somebody else's.
template <typename Load, typename... Rest>
Status load_library(Load real, Code* library, Rest... rest) {
  int mode = 0;
  if (Share::find() == nullptr || (ok(REAL(cuModuleGetLoadingMode)(&mode)) && mode == kLazyLoading)) {
    return real(library, rest...);
  }
  return load_code(real, REAL(cuLibraryUnload), false, library, rest...);
}

}  // namespace

extern "C" {

Status cuModuleLoad(Code* module, const char* path) {
  return load_module(REAL(cuModuleLoad), module, path);
}

Status cuModuleLoadData(Code* module, const void* image) {
  return load_module(REAL(cuModuleLoadData), module, image);
}

Status cuModuleLoadDataEx(Code* module, const void* image, unsigned count, int* options, void** values) {
  return load_module(REAL(cuModuleLoadDataEx), module, image, count, options, values);
}

Status cuModuleLoadFatBinary(Code* module, const void* image) {
  return load_module(REAL(cuModuleLoadFatBinary), module, image);
}

Status cuModuleUnload(Code module) {
  return release(Kind::Code, key_of(module), [&] { return REAL(cuModuleUnload)(module); });
}

Status cuLibraryLoadData(Code* library, const void* image, int* jit_options, void** jit_values,
                         unsigned jit_count, int* options, void** values, unsigned count) {
  return load_library(REAL(cuLibraryLoadData), library, image, jit_options, jit_values, jit_count, options,
                      values, count);
}

Status cuLibraryLoadFromFile(Code* library, const char* path, int* jit_options, void** jit_values,
                             unsigned jit_count, int* options, void** values, unsigned count) {
  return load_library(REAL(cuLibraryLoadFromFile), library, path, jit_options, jit_values, jit_count, options,
                      values, count);
}

Status cuLibraryUnload(Code library) {
  return release(Kind::Code, key_of(library), [&] { return REAL(cuLibraryUnload)(library); });
}

// One kernel cannot be unloaded, so it is charged until its context ends.
Status cuFuncLoad(Function function) {
  Place place;
  if (Share::find() == nullptr || !ok(find_charged_place(place))) {
    return REAL(cuFuncLoad)(function);
  }
  const std::uint64_t before = free_memory();
  const Status status = REAL(cuFuncLoad)(function);
  const std::uint64_t taken = ok(status) ? std::min(excess(before, free_memory()), kBelievable) : 0;
  if (Holding* holding = taken == 0 ? nullptr : new_holding(place); holding != nullptr) {
    holding->key = key_of(function);
    holding->charge.settle(taken);
    keep(Kind::Code, holding);
  }
  return status;
}

}  // extern "C"
}  // namespace stoker::shim
