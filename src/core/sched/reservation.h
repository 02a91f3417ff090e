#pragma once

#include <optional>

#include "core/sched/books.h"

namespace stoker::sched {

// Where blocked work could start soonest if nothing else started first.
struct Forecast {
  Layout layout;
  std::optional<Time> due;  // known if all that is in its way has a time limit
};

std::optional<Forecast> forecast(Books& books, const Entry& entry, Time now);

// The room that is kept for the first blocked line. It is worked out only once other work could take it.
class Reservation {
 public:
  Line* holder(const Books& books) const { return books.queue.find(holder_); }
  void give_to(const Line* line) { holder_ = line == nullptr ? 0 : line->serial; }

  // Its room must be chosen again.
  void outdate() { chosen_for_ = {}; }

  void outdate_if_met(const Layout& layout);

  // Whether the layout uses one of its nodes. There must be a holder.
  bool meets(Books& books, const Layout& layout, Time now);

  // These two hold after `meets` has said yes. The room is a run, so that a trial can attach it.
  Run& room() { return room_; }
  std::optional<Time> due() const { return due_; }

 private:
  bool shares_a_node(const Layout& layout) const;

  std::uint64_t holder_ = 0;  // a line's serial
  WorkId chosen_for_;
  Time chosen_at_;
  Run room_;
  std::set<NodeNumber> nodes_;
  std::optional<Time> due_;
};

}  // namespace stoker::sched
