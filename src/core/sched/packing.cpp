#include "core/sched/packing.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/sched/gap_worth.h"

namespace stoker::sched {
namespace {

constexpr double kFragmentWeight = 0.05;
constexpr double kMostScarcity = 2;

// The weight that requests of several GPUs gain as the room for them runs short, and how sharply it rises.
constexpr double kShortageWeight = 0.1;
constexpr double kShortagePower = 4;

// Requests differ, so a node's CPU and memory are tried against these multiples of the GPU that they serve on
// average.
constexpr std::array kServedMultiples{0.75, 1.25, 2.0};
constexpr double kStarvedWeight = 0.5;

// Gaps are filled as foreseen only among many requests and many GPUs. With few of either, breaking into a
// whole GPU is dear; at this many it costs half of one.
constexpr double kFewRequests = 32;
constexpr double kLeastBreakingCost = 20;

constexpr std::size_t kMaxTypical = 64;
constexpr std::size_t kMaxShapesSeen = 512;
constexpr double kArrivalsRemembered = 16'384;
constexpr double kMostNewsIgnored = 512;
constexpr MilliGpu kUnusable = kWholeGpu * 2;

}  // namespace

void Packing::observe(const ShapePtr& shape, int workers) {
  seen_.try_emplace(shape->serial, shape).first->second.count += workers;
  arrivals_ += workers;
  news_ += workers;
}

bool Packing::has_news() const {
  return news_ > 0 && news_ >= std::min(arrivals_ / 4, kMostNewsIgnored);
}

void Packing::pick_typical() {
  std::vector<Seen> by_count;
  by_count.reserve(seen_.size());
  for (const auto& [serial, seen] : seen_) {
    by_count.push_back(seen);
  }
  std::ranges::sort(by_count, std::greater(),
                    [](const Seen& seen) { return std::pair(seen.count, seen.shape->serial); });
  by_count.resize(std::min(by_count.size(), kMaxShapesSeen));

  const double kept = std::min(1.0, kArrivalsRemembered / std::max(arrivals_, 1.0));
  seen_.clear();
  arrivals_ = 0;
  for (Seen& seen : by_count) {
    seen.count *= kept;
    arrivals_ += seen.count;
    seen_.emplace(seen.shape->serial, seen);
  }

  by_count.resize(std::min(by_count.size(), kMaxTypical));
  double all = 0;
  for (const Seen& seen : by_count) {
    all += seen.count;
  }
  typical_.clear();
  for (const auto& [shape, count] : by_count) {
    const double demand = count * static_cast<double>(shape->least_amount().value);
    Typical& typical =
        typical_.emplace_back(kFragmentWeight * count / all, demand, shape->cpu, shape->memory, shape->gpus);
    for (const std::vector<Portion>& portions : shape->portions) {
      typical.each.push_back(portions.empty() ? kUnusable : portions.front().amount);
    }
  }
}

void Packing::learn_leftovers(const Cluster& cluster) {
  leftovers_.clear();
  SizeCounts last_sizes;
  for (GpuKind kind = 0; kind < cluster.hardware().gpu_kinds().size(); ++kind) {
    SizeCounts sizes;
    for (const auto& [serial, seen] : seen_) {
      if (const auto& portions = seen.shape->portions[kind];
          !portions.empty() && portions.front().hold != Hold::Whole) {
        sizes[portions.front().amount.value] += seen.count;
      }
    }
    if (kind > 0 && sizes == last_sizes) {
      leftovers_.push_back(leftovers_.back());
      continue;
    }
    std::vector<double>& leftover = leftovers_.emplace_back(gap_worth(sizes));
    for (std::size_t gap = 0; gap < leftover.size(); ++gap) {
      leftover[gap] = static_cast<double>(gap) - leftover[gap];
    }
    last_sizes = std::move(sizes);
  }
  const auto whole = static_cast<double>(kWholeGpu.value);
  const double evidence = std::min(arrivals_, static_cast<double>(cluster.capacity().total().value) / whole);
  breaking_cost_ = std::max(whole * kFewRequests / (kFewRequests + evidence), kLeastBreakingCost);
}

void Packing::learn_scarcity(const Cluster& cluster) {
  const std::size_t kinds = cluster.hardware().gpu_kinds().size();
  std::vector<double> insisted(kinds);
  double gpus = 0;
  double cpu = 0;
  double memory = 0;
  for (const auto& [serial, seen] : seen_) {
    const double amount = seen.count * static_cast<double>(seen.shape->least_amount().value);
    gpus += amount;
    cpu += seen.count * static_cast<double>(seen.shape->cpu.value);
    memory += seen.count * static_cast<double>(seen.shape->memory.value);
    MilliGpu usable;
    for (GpuKind kind = 0; kind < kinds; ++kind) {
      usable += seen.shape->portions[kind].empty() ? MilliGpu{} : cluster.capacity().of(kind);
    }
    for (GpuKind kind = 0; usable.value > 0 && usable < cluster.capacity().total() && kind < kinds; ++kind) {
      if (!seen.shape->portions[kind].empty()) {
        insisted[kind] += amount * static_cast<double>(cluster.capacity().of(kind).value) /
                          static_cast<double>(usable.value);
      }
    }
  }
  gpu_per_cpu_ = gpus / std::max(cpu, 1.0);
  gpu_per_byte_ = gpus / std::max(memory, 1.0);
  scarcity_.assign(kinds, 0);
  for (GpuKind kind = 0; kind < kinds; ++kind) {
    const double supply = static_cast<double>(cluster.free().of(kind).value + 1) /
                          static_cast<double>(cluster.free().total().value + 1);
    scarcity_[kind] = std::min(kMostScarcity, insisted[kind] / std::max(gpus, 1.0) / supply);
  }
}

void Packing::learn(const Cluster& cluster) {
  news_ = 0;
  pick_typical();
  learn_leftovers(cluster);
  learn_scarcity(cluster);
  learn_shortages(cluster);
}

// A shortage is the part of demand that is for this many GPUs or more, over the part of the free GPUs that
// could meet it.
void Packing::learn_shortages(const Cluster& cluster) {
  const auto demand_from = [&](int gpus) {
    double demand = 0;
    for (const Typical& typical : typical_) {
      demand += typical.gpus >= gpus ? typical.demand : 0;
    }
    return demand;
  };
  for (Typical& typical : typical_) {
    if (typical.gpus < 2) {
      continue;
    }
    MilliGpu usable;
    for (const Site& site : cluster.sites()) {
      usable += site.schedulable ? usable_by(typical, *site.kind, site.used) : MilliGpu{};
    }
    const double rivals = demand_from(typical.gpus);
    const double supply =
        static_cast<double>(usable.value + 1) / static_cast<double>(cluster.free().total().value + 1);
    const double shortage = std::min(rivals / demand_from(0) / supply, 1.0);
    typical.weight += kShortageWeight * typical.demand / rivals * std::pow(shortage, kShortagePower);
  }
}

MilliGpu Packing::usable_by(const Typical& typical, const NodeKind& kind, const Occupancy& used) {
  if (typical.cpu > kind.cpu - used.cpu || typical.memory > kind.memory - used.memory) {
    return {};
  }
  MilliGpu usable;
  int gpus = 0;
  for (std::size_t position = 0; position < used.gpus.size(); ++position) {
    const bool fits = used.gpus[position].free >= typical.each[kind.gpus[position]];
    usable += fits ? used.gpus[position].free : MilliGpu{};
    gpus += fits ? 1 : 0;
  }
  return gpus >= typical.gpus ? usable : MilliGpu{};
}

// The free GPU that each typical request could not use, by its weight.
double Packing::fragments(const NodeKind& kind, const Occupancy& used) const {
  const MilliGpu free = used.free_gpus();
  double fragments = 0;
  for (const Typical& typical : typical_) {
    fragments += typical.weight * static_cast<double>((free - usable_by(typical, kind, used)).value);
  }
  return fragments;
}

double Packing::waste(const NodeKind& kind, const Occupancy& used) const {
  double leftovers = 0;
  for (std::size_t position = 0; position < used.gpus.size(); ++position) {
    const GpuOccupancy& gpu = used.gpus[position];
    leftovers +=
        gpu.hold == Hold::None ? 0 : breaking_cost_ + leftovers_[kind.gpus[position]][gpu.free.value];
  }
  const double served = std::min(gpu_per_cpu_ * static_cast<double>((kind.cpu - used.cpu).value),
                                 gpu_per_byte_ * static_cast<double>((kind.memory - used.memory).value));
  double starved = 0;
  for (const double multiple : kServedMultiples) {
    starved += std::max(static_cast<double>(used.free_gpus().value) - multiple * served, 0.0) /
               kServedMultiples.size();
  }
  return leftovers + fragments(kind, used) + kStarvedWeight * starved;
}

}  // namespace stoker::sched
