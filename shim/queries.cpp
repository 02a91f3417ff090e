// Shows the share as if it were the whole GPU, to CUDA and to NVML.

#include <algorithm>
#include <optional>

#include "shim/books.h"
#include "shim/families.h"

namespace stoker::shim {
namespace {

// Never more than the card has, nor more free than it has free.
NvmlMemory capped(Share& share, int gpu, std::uint64_t real_total, std::uint64_t real_free) {
  settle_pools();
  const std::uint64_t total = std::min(share.memory(gpu), real_total);
  const std::uint64_t used = std::min(share.used(gpu), total);
  return {total, std::min(total - used, real_free), used};
}

template <typename Query, typename Size>
Status memory_info(Query real, Size* free, Size* total) {
  Share* share = Share::find();
  if (share == nullptr) {
    return real(free, total);
  }
  Size real_free = 0;
  Size real_total = 0;
  Place place;
  Status status = real(&real_free, &real_total);
  status = ok(status) ? find_charged_place(place) : status;
  if (!ok(status)) {
    return status;
  }
  share->refresh();
  const NvmlMemory shown = capped(*share, share->gpu_of(place.device), real_total, real_free);
  if (free != nullptr) {
    *free = shown.free;
  }
  if (total != nullptr) {
    *total = shown.total;
  }
  return status;
}

template <typename Query, typename Size>
Status total_memory(Query real, Size* total, Device device) {
  const Status status = real(total, device);
  if (Share* share = Share::find(); ok(status) && share != nullptr && total != nullptr) {
    share->refresh();
    *total = std::min<std::uint64_t>(*total, share->memory(share->gpu_of(device)));
  }
  return status;
}

std::optional<int> shared_gpu(NvmlDevice device) {
  Share* share = Share::find();
  UuidText uuid{};
  if (share == nullptr || REAL(nvmlDeviceGetUUID)(device, uuid.data(), uuid.size()) != NvmlStatus::Success) {
    return std::nullopt;
  }
  share->refresh();
  const int gpu = share->gpu_named(uuid.data());
  return gpu < 0 ? std::nullopt : std::optional(gpu);
}

template <typename Query, typename Memory>
NvmlStatus nvml_memory(Query real, NvmlDevice device, Memory* memory) {
  const NvmlStatus status = real(device, memory);
  const std::optional<int> gpu = status == NvmlStatus::Success ? shared_gpu(device) : std::nullopt;
  if (gpu) {
    const NvmlMemory shown = capped(per_process<Share>(), *gpu, memory->total, memory->free);
    memory->total = shown.total;
    memory->free = shown.free;
    memory->used = shown.used;
    if constexpr (requires { memory->set_aside; }) {
      memory->set_aside = 0;
    }
  }
  return status;
}

// The driver's list has the neighbours, and the node's pids. Ours is the ledger's, where all processes
// compute.
template <typename Query, typename Process>
NvmlStatus list_processes(Query real, bool computing, NvmlDevice device, unsigned* count, Process* list) {
  const std::optional<int> gpu = count == nullptr ? std::nullopt : shared_gpu(device);
  if (!gpu) {
    return real(device, count, list);
  }
  unsigned found = 0;
  if (const NvmlStatus status = real(device, &found, nullptr);
      status != NvmlStatus::Success && status != NvmlStatus::InsufficientSize) {
    return status;
  }
  const unsigned room = list == nullptr ? 0 : *count;
  found = 0;
  for (int row = 0; computing && row < Ledger::kMaxProcesses; ++row) {
    if (const auto holder = per_process<Share>().ledger().holder(*gpu, row)) {
      if (found < room) {
        list[found] = {static_cast<unsigned>(holder->pid), holder->bytes};
      }
      ++found;
    }
  }
  *count = found;
  return found <= room ? NvmlStatus::Success : NvmlStatus::InsufficientSize;
}

// For figures by the node's pids, which cannot be told from the neighbours'.
template <typename Query, typename... Rest>
NvmlStatus withhold(Query real, NvmlDevice device, Rest... rest) {
  return shared_gpu(device) ? NvmlStatus::NotSupported : real(device, rest...);
}

}  // namespace

extern "C" {

Status cuMemGetInfo(unsigned* free, unsigned* total) {
  return memory_info(REAL(cuMemGetInfo), free, total);
}

Status cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return memory_info(REAL(cuMemGetInfo_v2), free, total);
}

Status cuDeviceTotalMem(unsigned* total, Device device) {
  return total_memory(REAL(cuDeviceTotalMem), total, device);
}

Status cuDeviceTotalMem_v2(std::size_t* total, Device device) {
  return total_memory(REAL(cuDeviceTotalMem_v2), total, device);
}

NvmlStatus nvmlDeviceGetMemoryInfo(NvmlDevice device, NvmlMemory* memory) {
  return nvml_memory(REAL(nvmlDeviceGetMemoryInfo), device, memory);
}

NvmlStatus nvmlDeviceGetMemoryInfo_v2(NvmlDevice device, NvmlMemory2* memory) {
  return nvml_memory(REAL(nvmlDeviceGetMemoryInfo_v2), device, memory);
}

#define STOKER_LIST(name, computing, Device, Count, List)              \
  NvmlStatus name(Device device, Count count, List list) {             \
    return list_processes(REAL(name), computing, device, count, list); \
  }
#define STOKER_OWN_LIST(name, since, ...) STOKER_LIST(name, true, __VA_ARGS__)
#define STOKER_EMPTY_LIST(name, since, ...) STOKER_LIST(name, false, __VA_ARGS__)
STOKER_PROCESS_LISTS(STOKER_OWN_LIST, nvmlDeviceGetComputeRunningProcesses)
STOKER_PROCESS_LISTS(STOKER_EMPTY_LIST, nvmlDeviceGetGraphicsRunningProcesses)
STOKER_PROCESS_LISTS(STOKER_EMPTY_LIST, nvmlDeviceGetMPSComputeRunningProcesses)

NvmlStatus nvmlDeviceGetRunningProcessDetailList(NvmlDevice device, void* list) {
  return withhold(REAL(nvmlDeviceGetRunningProcessDetailList), device, list);
}

NvmlStatus nvmlDeviceGetProcessUtilization(NvmlDevice device, void* samples, unsigned* count,
                                           unsigned long long since) {
  return withhold(REAL(nvmlDeviceGetProcessUtilization), device, samples, count, since);
}

NvmlStatus nvmlDeviceGetProcessesUtilizationInfo(NvmlDevice device, void* samples) {
  return withhold(REAL(nvmlDeviceGetProcessesUtilizationInfo), device, samples);
}

}  // extern "C"
}  // namespace stoker::shim
