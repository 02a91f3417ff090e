#pragma once

#include <optional>

#include "core/sched/room.h"

namespace stoker::sched {

// Looks for the room in which waiting work would be one of its parked kin, resumed: on that one's node, on a
// GPU that it can return to, and with the memory that it already holds.
class Homecoming {
 public:
  Homecoming(Books& books, const Entry& entry, Time now, std::uint64_t round);

  bool is_possible() const { return !parked_.empty(); }

  std::optional<Room> free_room() const;
  std::optional<Room> yielded_room(bool only_idle) const;  // by work that is idle, or else leaving
  std::optional<Room> any_room() const;

 private:
  Entry as_resumed(Entry& parked, GpuMask gpus) const;
  std::optional<Room> first_room(auto search) const;

  Books& books_;
  const Entry& entry_;
  Time now_;
  std::uint64_t round_;
  std::vector<Entry*> parked_;  // the latest first, so that the rest can age and go
};

}  // namespace stoker::sched
