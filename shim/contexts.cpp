// Contexts, whose size the driver does not tell, and whose end frees what was allocated in them.

#include <algorithm>

#include "shim/books.h"
#include "shim/families.h"
#include "shim/pacer.h"

namespace stoker::shim {
namespace {

// A context sets aside a stack for each thread that the GPU can run at once, and about as much again.
constexpr std::uint64_t kUsualStack = kKibibyte;
constexpr std::uint64_t kLargestContextPart = 64;      // of the GPU's memory, as a divisor
constexpr std::uint64_t kUsualBuffer = 8 * kMebibyte;  // the heap or the print buffer, which that includes
constexpr std::uint64_t kGreenContextEstimate = 4 * kMebibyte;

struct Primaries {
  Mutex mutex;
  std::array<std::atomic<Context>, kMaxDevices> charged{};
  std::array<int, kMaxDevices> holders{};  // at least: the runtime may have private ways to hold one
};

std::uint64_t resident_threads(Device device) {
  int processors = 0;
  int threads = 0;
  REAL(cuDeviceGetAttribute)(&processors, kProcessorCount, device);
  REAL(cuDeviceGetAttribute)(&threads, kThreadsPerProcessor, device);
  return times(processors, threads);
}

std::uint64_t context_estimate(Device device) {
  std::size_t total = 0;
  REAL(cuDeviceTotalMem_v2)(&total, device);
  return std::min(resident_threads(device) * kUsualStack * 2, total / kLargestContextPart);
}

bool is_tracked(Device device) {
  return device >= 0 && device < kMaxDevices && Share::find() != nullptr;
}

bool primary_is_active(Device device) {
  unsigned flags = 0;
  int active = 0;
  return ok(REAL(cuDevicePrimaryCtxGetState)(device, &flags, &active)) && active != 0;
}

template <typename Create>
Status create_context(Context* context, Device device, Create real) {
  if (Share::find() == nullptr || context == nullptr) {
    return real();
  }
  return acquire(Kind::Context, {nullptr, device}, context_estimate(device), [&](Holding& holding) {
    const Status status = real();
    holding.context = *context;
    holding.key = key_of(*context);
    return status;
  });
}

template <typename Destroy>
Status destroy_context(Destroy real, Context context) {
  before_destroying_context();
  const Status status = real(context);
  if (ok(status)) {
    discard_all_in(context);
  }
  return status;
}

enum class Ending : std::uint8_t { Release, Reset };

template <typename End>
Status end_primary(Device device, Ending ending, End real) {
  if (!is_tracked(device)) {
    return real();
  }
  auto& primaries = per_process<Primaries>();
  const Lock lock(primaries.mutex);
  int& holders = primaries.holders[device];
  holders = ending == Ending::Reset ? 0 : std::max(holders - 1, 0);
  // A library may hold it just for one call, and the work that it launched must still be followed.
  if (holders == 0) {
    before_destroying_context();
  }
  const Status status = real();
  if (ok(status) && (ending == Ending::Reset || !primary_is_active(device))) {
    discard_all_in(primaries.charged[device].exchange(nullptr));
  }
  return status;
}

void forget_ended_primaries() {
  auto& primaries = per_process<Primaries>();
  const Lock lock(primaries.mutex);
  for (Device device = 0; device < kMaxDevices; ++device) {
    if (primaries.charged[device] != nullptr && !primary_is_active(device)) {
      discard_all_in(primaries.charged[device].exchange(nullptr));
    }
  }
}

}  // namespace

void notice_primary_context(Device device) {
  auto& primaries = per_process<Primaries>();
  if (!is_tracked(device) || primaries.charged[device] != nullptr) {
    return;
  }
  const Lock lock(primaries.mutex);
  Context context = nullptr;
  if (primaries.charged[device] != nullptr || !primary_is_active(device) ||
      !ok(REAL(cuDevicePrimaryCtxRetain)(&context, device))) {
    return;
  }
  REAL(cuDevicePrimaryCtxRelease_v2)(device);  // we wanted only its handle
  if (Holding* holding = new_holding({context, device}); holding != nullptr) {
    holding->key = key_of(context);
    holding->charge.settle(context_estimate(device));
    keep(Kind::Context, holding);
  }
  primaries.charged[device] = context;
}

extern "C" {

Status cuCtxCreate(Context* context, unsigned flags, Device device) {
  return create_context(context, device, [&] { return REAL(cuCtxCreate)(context, flags, device); });
}

Status cuCtxCreate_v2(Context* context, unsigned flags, Device device) {
  return create_context(context, device, [&] { return REAL(cuCtxCreate_v2)(context, flags, device); });
}

Status cuCtxCreate_v3(Context* context, void* affinities, int count, unsigned flags, Device device) {
  return create_context(context, device,
                        [&] { return REAL(cuCtxCreate_v3)(context, affinities, count, flags, device); });
}

Status cuCtxCreate_v4(Context* context, void* options, unsigned flags, Device device) {
  return create_context(context, device,
                        [&] { return REAL(cuCtxCreate_v4)(context, options, flags, device); });
}

Status cuCtxDestroy(Context context) {
  return destroy_context(REAL(cuCtxDestroy), context);
}

Status cuCtxDestroy_v2(Context context) {
  return destroy_context(REAL(cuCtxDestroy_v2), context);
}

Status cuDevicePrimaryCtxRetain(Context* context, Device device) {
  const auto retain = [&] { return REAL(cuDevicePrimaryCtxRetain)(context, device); };
  if (!is_tracked(device)) {
    return retain();
  }
  auto& primaries = per_process<Primaries>();
  const Lock lock(primaries.mutex);
  const Status status =
      primaries.charged[device] != nullptr ? retain() : create_context(context, device, retain);
  if (ok(status) && context != nullptr) {
    ++primaries.holders[device];
    primaries.charged[device] = *context;
  }
  return status;
}

Status cuDevicePrimaryCtxRelease(Device device) {
  return end_primary(device, Ending::Release, [&] { return REAL(cuDevicePrimaryCtxRelease)(device); });
}

Status cuDevicePrimaryCtxRelease_v2(Device device) {
  return end_primary(device, Ending::Release, [&] { return REAL(cuDevicePrimaryCtxRelease_v2)(device); });
}

Status cuDevicePrimaryCtxReset(Device device) {
  return end_primary(device, Ending::Reset, [&] { return REAL(cuDevicePrimaryCtxReset)(device); });
}

Status cuDevicePrimaryCtxReset_v2(Device device) {
  return end_primary(device, Ending::Reset, [&] { return REAL(cuDevicePrimaryCtxReset_v2)(device); });
}

// It is a part of the primary context, which it starts if need be.
Status cuGreenCtxCreate(GreenContext* green, void* resources, Device device, unsigned flags) {
  const auto create = [&] { return REAL(cuGreenCtxCreate)(green, resources, device, flags); };
  if (!is_tracked(device) || green == nullptr) {
    return create();
  }
  Context primary = nullptr;
  Status status = cuDevicePrimaryCtxRetain(&primary, device);
  if (ok(status)) {
    status = acquire(Kind::GreenContext, {primary, device}, kGreenContextEstimate, [&](Holding& holding) {
      const Status created = create();
      holding.key = key_of(*green);
      return created;
    });
    cuDevicePrimaryCtxRelease_v2(device);
  }
  return status;
}

Status cuGreenCtxDestroy(GreenContext green) {
  before_destroying_context();
  const Status status =
      release(Kind::GreenContext, key_of(green), [&] { return REAL(cuGreenCtxDestroy)(green); });
  forget_ended_primaries();
  return status;
}

Status cuCtxSetLimit(int limit, std::size_t value) {
  Place place;
  const bool takes_memory = limit == kStackLimit || limit == kPrintLimit || limit == kHeapLimit;
  if (!takes_memory || Share::find() == nullptr || !ok(find_charged_place(place))) {
    return REAL(cuCtxSetLimit)(limit, value);
  }
  const std::uint64_t key = key_of(place.context) * 4 + limit;
  Holding* holding = take(Kind::Limit, key);
  holding = holding == nullptr ? new_holding(place) : holding;
  if (holding == nullptr) {
    return Status::OutOfMemory;
  }
  const std::uint64_t before = holding->charge.bytes;
  const std::uint64_t after = limit == kStackLimit
                                  ? times(excess(value, kUsualStack), resident_threads(place.device))
                                  : excess(value, kUsualBuffer);
  const Status status =
      make_room(holding->charge, after) ? REAL(cuCtxSetLimit)(limit, value) : Status::OutOfMemory;
  holding->key = key;
  holding->charge.settle(ok(status) ? after : before);
  keep(Kind::Limit, holding);
  return status;
}

}  // extern "C"
}  // namespace stoker::shim
