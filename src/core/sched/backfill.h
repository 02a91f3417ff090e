#pragma once

#include <functional>

#include "core/sched/fair_order.h"
#include "core/sched/reservation.h"
#include "core/sched/room.h"

namespace stoker::sched {

struct Admission {
  Room room;
  std::vector<std::uint64_t> passes;  // the lines that may evict it when their reservations are due
};

// Lets the first of a line start only where it delays no reservation that is ahead of it.
class Backfill {
 public:
  Backfill(Books& books, Reservations& reservations, Line& line, Time now)
      : books_(books),
        reservations_(reservations),
        line_(line),
        work_(line.first().work),
        order_(books, now),
        now_(now) {}

  // `search` finds room in the cluster as it then is. If only a reservation is in the way, the line is marked
  // as kept back.
  std::optional<Admission> admit(const std::function<std::optional<Room>()>& search);

  std::optional<Time> retry_at() const { return retry_at_; }

 private:
  bool ends_in_time(const Line& holder, const Layout& layout);
  bool pass_on_nodes(const Line& holder, Admission& admission);
  bool pass_on_allowance(const Line& holder, Admission& admission);
  bool pass_until_due(const Line& holder, Admission& admission);
  bool keep_back(const Line& holder);

  Books& books_;
  Reservations& reservations_;
  Line& line_;
  const Work& work_;
  FairOrder order_;
  Time now_;
  std::optional<Time> retry_at_;
};

}  // namespace stoker::sched
