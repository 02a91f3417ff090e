#pragma once

#include <cstdint>
#include <optional>

#include "shim/limits.h"
#include "shim/system.h"

namespace stoker::shim {

// The queue of the processes that want one GPU to themselves, across replicas. It is an empty file that they
// can only read. A ticket is a read lock, on a byte whose offset says when it was drawn and when it was last
// renewed. So a process that is killed leaves at once, one that is frozen is soon passed over, and none can
// write anything.
class TurnQueue {
 public:
  // A ticket older than this is passed over, even if it is renewed.
  static constexpr Duration kPatience = 1s;

  // Without a file, the process is always first and alone.
  void open(const PathText& path);

  void draw(Time time);  // in place of any that it has
  void renew(Time time);
  void leave();

  bool is_first(Time time) const;
  bool is_alone(Time time) const;

 private:
  void post(std::optional<std::int64_t> offset);
  bool any_drawn_before(Time end, Time time) const;

  PathText path_{};
  int file_ = -1;
  Time drawn_{};
  std::optional<std::int64_t> posted_;
};

}  // namespace stoker::shim
