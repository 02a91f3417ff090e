#include "core/sched/occupancy.h"

#include <algorithm>

#include "core/model/spec.h"

namespace stoker::sched {
namespace {

template <typename Amount>
std::int64_t times_in(Amount room, Amount each) {
  return each.value == 0 ? kMaxWorkers : std::max(room.value, std::int64_t{0}) / each.value;
}

}  // namespace

Occupancy Occupancy::of_sound(const NodeKind& kind) {
  return {.gpus = std::vector<GpuOccupancy>(kind.gpus.size())};
}

void Occupancy::clear(const NodeKind& kind) {
  cpu = {};
  memory = {};
  gpus.assign(kind.gpus.size(), {});
  for (std::size_t position = 0; kind.quarantined != 0 && position < gpus.size(); ++position) {
    if (has(kind.quarantined, position)) {
      gpus[position] = {.hold = Hold::Whole, .free = {}};
    }
  }
}

void Occupancy::add(const NodeKind& kind, const Claim& claim) {
  cpu += claim.cpu;
  memory += claim.memory;
  for (const auto& [position, portion] : claim.gpus) {
    GpuOccupancy& gpu = gpus[position];
    const TenantId sharer = portion.hold == Hold::Share && !kind.mix_tenants ? claim.tenant : TenantId{};
    if (portion.hold == Hold::Whole ||
        (gpu.hold != Hold::None && (gpu.hold != portion.hold || gpu.sharer != sharer))) {
      gpu = {.hold = Hold::Whole, .free = {}};
      continue;
    }
    gpu = {.hold = portion.hold,
           .slices = gpu.slices | portion.slices,
           .free = std::max(gpu.free - portion.amount, MilliGpu{}),
           .memory = gpu.memory + portion.memory,
           .compute = gpu.compute + portion.compute,
           .sharer = sharer};
  }
}

MilliGpu Occupancy::free_gpus() const {
  MilliGpu free;
  for (const GpuOccupancy& gpu : gpus) {
    free += gpu.free;
  }
  return free;
}

bool Space::has_cpu_and_memory(MilliCpu cpu, Bytes memory) const {
  return cpu <= kind.cpu - used.cpu && memory <= kind.memory - used.memory;
}

bool Space::takes(std::size_t position, TenantId tenant, const Portion& portion) const {
  const GpuOccupancy& gpu = used.gpus[position];
  if (gpu.hold == Hold::None) {
    return true;
  }
  return gpu.hold == portion.hold && gpu.hold != Hold::Whole && (!gpu.sharer || gpu.sharer == tenant) &&
         (gpu.slices & portion.slices) == 0 && portion.compute <= kWholeGpu - gpu.compute &&
         portion.memory <= hardware.gpu_kinds()[kind.gpus[position]].memory - gpu.memory;
}

bool Space::takes(const Claim& claim) const {
  return has_cpu_and_memory(claim.cpu, claim.memory) &&
         std::ranges::all_of(
             claim.gpus, [&](const GpuClaim& gpu) { return takes(gpu.position, claim.tenant, gpu.portion); });
}

int Space::portions_on(std::size_t position, const Seeker& seeker) const {
  const GpuOccupancy& gpu = used.gpus[position];
  const GpuKind gpu_kind = kind.gpus[position];
  if (gpu.hold == Hold::Whole || !has(seeker.positions, position) ||
      std::ranges::count(seeker.barred, gpu_kind) > 0) {
    return 0;
  }
  const std::vector<Portion>& portions = seeker.shape->portions[gpu_kind];
  std::int64_t count = 0;
  SliceMask cut = 0;
  for (const Portion& portion : portions) {
    if (takes(position, seeker.tenant, portion) && (cut & portion.slices) == 0) {
      cut |= portion.slices;
      ++count;
    }
  }
  if (count == 0 || portions.front().hold == Hold::Whole) {
    return static_cast<int>(count);
  }
  const Portion& portion = portions.front();
  return static_cast<int>(std::min(
      {portion.hold == Hold::Share ? kMaxWorkers : count, times_in(kWholeGpu - gpu.compute, portion.compute),
       times_in(hardware.gpu_kinds()[gpu_kind].memory - gpu.memory, portion.memory)}));
}

int Space::slots(const Seeker& seeker, int most) const {
  const Shape& shape = *seeker.shape;
  if (!has_cpu_and_memory(shape.cpu, shape.memory)) {
    return 0;
  }
  std::int64_t workers = std::min({std::int64_t{most}, times_in(kind.cpu - used.cpu, shape.cpu),
                                   times_in(kind.memory - used.memory, shape.memory)});
  // A worker takes at most one portion of each GPU, so fewer workers may leave fewer portions of use.
  while (shape.gpus > 0 && workers > 0) {
    std::int64_t portions = 0;
    for (std::size_t position = 0; position < kind.gpus.size(); ++position) {
      portions += std::min<std::int64_t>(portions_on(position, seeker), workers);
    }
    if (portions / shape.gpus >= workers) {
      break;
    }
    workers = portions / shape.gpus;
  }
  return static_cast<int>(workers);
}

}  // namespace stoker::sched
