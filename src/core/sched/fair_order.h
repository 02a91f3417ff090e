#pragma once

#include "core/sched/books.h"

namespace stoker::sched {

// Whose turn it is, at one moment.
class FairOrder {
 public:
  FairOrder(const Books& books, Time now) : books_(books), now_(now) {}

  // Of lines of different tenants, of which there is at least one.
  Line* first_of(const std::vector<Line*>& lines) const;

  // Whether `line` may ignore the reservation of `holder`; and if it is blocked, take it over.
  bool is_ahead(const Line& line, const Line& holder) const;
  bool takes_over(const Line& line, const Line& holder) const;

  // It has waited so long for several nodes that, while it holds a reservation, other borrowers are behind
  // it.
  bool is_overdue(const Line& line) const;

 private:
  enum class Footing : std::uint8_t { WithinQuota, Overdue, Borrowing };

  // A line's place in the fair order between tenants. Lower goes first.
  struct Turn {
    Footing footing = Footing::Borrowing;
    double gpus = 0;  // that its tenant has, against what it should
    double cpus = 0;
    Time since;
    std::uint64_t serial = 0;

    auto operator<=>(const Turn&) const = default;
  };

  Turn turn_of(const Line& line, bool may_be_overdue) const;
  bool goes_before(const Line& line, const Line& holder, bool may_be_overdue) const;

  const Books& books_;
  Time now_;
};

}  // namespace stoker::sched
