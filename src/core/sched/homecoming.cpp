#include "core/sched/homecoming.h"

#include <algorithm>
#include <ranges>

#include "core/sched/eviction.h"
#include "core/sched/placer.h"

namespace stoker::sched {
namespace {

constexpr std::size_t kMostTried = 8;

NodeNumber node_of(const Entry& parked) {
  return parked.run->layout.claims.front().node;
}

}  // namespace

Homecoming::Homecoming(Books& books, const Entry& entry, Time now, std::uint64_t round)
    : books_(books), entry_(entry), now_(now), round_(round) {
  const auto kin = books.parked.find(entry.work.kin);
  if (kin == books.parked.end()) {
    return;
  }
  for (Run* run : std::views::reverse(kin->second)) {
    if (parked_.size() < kMostTried && run->entry->resumed_by == nullptr &&
        books.cluster.site(node_of(*run->entry)).schedulable) {
      parked_.push_back(run->entry);
    }
  }
}

Entry Homecoming::as_resumed(Entry& parked, GpuMask gpus) const {
  ResourceRequest request = entry_.work.request;
  request.memory = std::max(request.memory_reserved() - parked.run->layout.claims.front().memory, Bytes{});
  return {.work = entry_.work,
          .serial = entry_.serial,
          .shape = books_.shapes.of(request),
          .amount = entry_.amount,
          .demands = entry_.demands,
          .line = entry_.line,
          .home = Home{&parked, node_of(parked), gpus}};
}

std::optional<Room> Homecoming::first_room(auto search) const {
  for (Entry* parked : parked_) {
    const Node& node = books_.cluster.site(node_of(*parked)).node;
    if (std::optional<Room> room = search(*parked, node)) {
      room->layout.resumes = parked;
      return room;
    }
  }
  return std::nullopt;
}

std::optional<Room> Homecoming::free_room() const {
  return first_room([&](Entry& parked, const Node& node) -> std::optional<Room> {
    const std::span all(parked.return_to);
    for (const auto gpus : {all.first(std::min<std::size_t>(all.size(), 1)), all}) {
      const Entry resumed = as_resumed(parked, mask_of(node, gpus));
      if (std::optional<Layout> layout = place(books_, resumed, books_.hard_allowance(resumed))) {
        return Room{std::move(*layout)};
      }
    }
    return std::nullopt;
  });
}

std::optional<Room> Homecoming::yielded_room(bool only_idle) const {
  return first_room([&](Entry& parked, const Node& node) {
    const Entry resumed = as_resumed(parked, mask_of(node, parked.return_to));
    return Evictor(books_, resumed, now_, round_).yielded_room(only_idle);
  });
}

std::optional<Room> Homecoming::any_room() const {
  return first_room([&](Entry& parked, const Node& node) {
    const Entry resumed = as_resumed(parked, mask_of(node, parked.return_to));
    return Evictor(books_, resumed, now_, round_).make_room();
  });
}

}  // namespace stoker::sched
