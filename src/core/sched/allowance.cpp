#include "core/sched/allowance.h"

#include <algorithm>

namespace stoker::sched {
namespace {

bool is_unavoidable(const Bound& bound, const Shape& shape) {
  for (GpuKind kind = 0; kind < shape.portions.size(); ++kind) {
    if (!shape.portions[kind].empty() && !bound.covers[kind]) {
      return false;
    }
  }
  return true;
}

MilliGpu least_under(const Bound& bound, const Shape& shape) {
  return is_unavoidable(bound, shape) ? shape.least_amount() : MilliGpu{};
}

}  // namespace

MilliGpu Bound::count(const Tally& tally) const {
  MilliGpu sum;
  for (GpuKind kind = 0; kind < tally.kinds(); ++kind) {
    sum += covers[kind] ? tally.of(kind) : MilliGpu{};
  }
  return sum;
}

bool Allowance::covers(const Tally& gpus) const {
  return std::ranges::all_of(
      rooms_, [&](const Room& room) { return room.bound->count(gpus) <= std::max(room.left, MilliGpu{}); });
}

void Allowance::spend(const Tally& gpus) {
  for (Room& room : rooms_) {
    room.left -= room.bound->count(gpus);
  }
}

void Allowance::refund(const Run& run, int sign) {
  for (Room& room : rooms_) {
    if (room.counts(run.entry->work.rank)) {
      room.left += room.bound->count(run.gpus) * sign;
    }
  }
}

Allowance Allowance::in_full() const {
  Allowance full = *this;
  for (Room& room : full.rooms_) {
    room.left = room.bound->gpus;
  }
  return full;
}

Seeker Allowance::seeker(const Shape& shape, TenantId tenant) const {
  Seeker seeker{&shape, tenant};
  for (GpuKind kind = 0; kind < shape.portions.size(); ++kind) {
    const auto bars = [&](const Room& room) {
      return room.bound->covers[kind] && room.left < shape.amount_on(kind);
    };
    if (!shape.portions[kind].empty() && std::ranges::any_of(rooms_, bars)) {
      seeker.barred.push_back(kind);
    }
  }
  return seeker;
}

const Allowance::Room* Allowance::obstacle(const Entry& entry) const {
  for (const Room& room : rooms_) {
    const MilliGpu needed = least_under(*room.bound, *entry.shape) * entry.followers() +
                            (entry.leader ? least_under(*room.bound, *entry.leader) : MilliGpu{});
    if (needed > std::max(room.left, MilliGpu{})) {
      return &room;
    }
  }
  // No one bound covers every model that it could use, but together they may leave too little.
  const Shape& shape = *entry.shape;
  const Room* tightest = nullptr;
  std::int64_t workers = 0;
  for (GpuKind kind = 0; kind < shape.portions.size(); ++kind) {
    std::int64_t on_kind = shape.portions[kind].empty() ? 0 : entry.followers();
    for (const Room& room : rooms_) {
      if (on_kind > 0 && room.bound->covers[kind] && room.left < shape.amount_on(kind) * on_kind) {
        on_kind = std::max(room.left, MilliGpu{}).value / shape.amount_on(kind).value;
        tightest = &room;
      }
    }
    workers += on_kind;
  }
  return workers < entry.followers() ? tightest : nullptr;
}

}  // namespace stoker::sched
