#include "core/sched/packing.h"

#include <algorithm>

#include "core/sched/tune.h"

namespace stoker::sched {
namespace {

const double kFragmentWeight = tune("FRAG", 0.3);
const double kStarvedWeight = tune("STARVE", 0.3);
const double kScarcityWeight = tune("SCARCE", 0.3);
const double kMostScarcity = tune("MOSTSC", 2);
const double kBrokenGpu = tune("BROKEN", 60);
// A gap that fewer than about this share of requests fit is more likely to stay than to be filled.
const double kRareShare = tune("RARE", 0.05);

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
    Typical& typical = typical_.emplace_back(count / all, shape->cpu, shape->memory, shape->gpus);
    for (const std::vector<Portion>& portions : shape->portions) {
      typical.each.push_back(portions.empty() ? kUnusable : portions.front().amount);
    }
  }
}

void Packing::learn_leftovers(std::size_t kinds) {
  leftovers_.assign(kinds, std::vector<double>(kWholeGpu.value + 1));
  for (GpuKind kind = 0; kind < kinds; ++kind) {
    std::map<std::int64_t, double> sizes;
    double all = 0;
    for (const auto& [serial, seen] : seen_) {
      if (!seen.shape->portions[kind].empty()) {
        sizes[seen.shape->portions[kind].front().amount.value] += seen.count;
        all += seen.count;
      }
    }
    std::vector<double>& leftover = leftovers_[kind];
    for (std::int64_t free = 1; free <= kWholeGpu.value; ++free) {
      double fitting = 0;
      double after = 0;
      for (auto size = sizes.begin(); size != sizes.end() && size->first <= free; ++size) {
        fitting += size->second;
        after += size->second * leftover[free - size->first];
      }
      const double rare = kRareShare * std::max(all, 1.0);
      leftover[free] = (after + rare * static_cast<double>(free)) / (fitting + rare);
    }
  }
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
    scarcity_[kind] =
        kScarcityWeight * std::min(kMostScarcity, insisted[kind] / std::max(gpus, 1.0) / supply);
  }
}

void Packing::learn(const Cluster& cluster) {
  news_ = 0;
  pick_typical();
  learn_leftovers(cluster.hardware().gpu_kinds().size());
  learn_scarcity(cluster);
}

// The free GPU that a request drawn at random could not use.
double Packing::fragments(const NodeKind& kind, const Occupancy& used) const {
  const MilliGpu free = used.free_gpus();
  double fragments = 0;
  for (const Typical& typical : typical_) {
    MilliGpu usable;
    int gpus = 0;
    if (typical.cpu <= kind.cpu - used.cpu && typical.memory <= kind.memory - used.memory) {
      for (std::size_t position = 0; position < used.gpus.size(); ++position) {
        const bool fits = used.gpus[position].free >= typical.each[kind.gpus[position]];
        usable += fits ? used.gpus[position].free : MilliGpu{};
        gpus += fits ? 1 : 0;
      }
    }
    fragments += typical.frequency * static_cast<double>((gpus >= typical.gpus ? free - usable : free).value);
  }
  return fragments;
}

double Packing::waste(const NodeKind& kind, const Occupancy& used) const {
  double leftovers = 0;
  for (std::size_t position = 0; position < used.gpus.size(); ++position) {
    leftovers += leftovers_[kind.gpus[position]][used.gpus[position].free.value];
    leftovers += used.gpus[position].hold == Hold::None ? 0 : kBrokenGpu;
  }
  const double served = std::min(gpu_per_cpu_ * static_cast<double>((kind.cpu - used.cpu).value),
                                 gpu_per_byte_ * static_cast<double>((kind.memory - used.memory).value));
  const double starved = std::max(static_cast<double>(used.free_gpus().value) - served, 0.0);
  return leftovers + kFragmentWeight * fragments(kind, used) + kStarvedWeight * starved;
}

}  // namespace stoker::sched
