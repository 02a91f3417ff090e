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

// The room that is kept for one blocked line. It is worked out only once other work could take it.
class Reservation {
 public:
  explicit Reservation(const Line& holder) : holder_(holder.serial) {}

  // If the layout takes some of its room, that must be chosen again.
  void outdate_if_met(const Layout& layout);

  // Whether the layout uses one of its nodes.
  bool meets(Books& books, const Layout& layout, Time now);

  // These two are as of the last `meets`. The room is a run, so that a trial can attach it.
  Run& room() { return room_; }
  std::optional<Time> due() const { return due_; }

 private:
  bool shares_a_node(const Layout& layout) const;

  std::uint64_t holder_;
  WorkId chosen_for_;
  Time chosen_at_;
  Run room_;
  std::set<NodeNumber> nodes_;
  std::optional<Time> due_;
};

// Whether some node could hold a worker of either.
bool compete(const Cluster& cluster, const Entry& a, const Entry& b);

// Who holds reservations, by their lines' serials. Nodes are kept for the first blocked line of those that
// compete for them. A tenant's limit and quota are kept for its own first blocked line.
struct Reservations {
  bool is_held_by(const Line& line) const;
  void release(const Line& line);
  void outdate();
  Reservation& of(const Line& line) { return rooms.try_emplace(line.serial, line).first->second; }

  // Drops what refers to lines that are gone.
  void tidy(const Queue& queue);

  std::set<std::uint64_t> of_nodes;
  std::map<TenantId, std::uint64_t> of_allowance;
  std::map<std::uint64_t, Reservation> rooms;  // kept, in case a line holds one again
};

}  // namespace stoker::sched
