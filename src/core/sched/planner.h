#pragma once

#include <optional>

#include "core/sched/backfill.h"
#include "core/sched/eviction.h"

namespace stoker::sched {

// Goes through the waiting work in the fair order, and starts what it can.
class Planner {
 public:
  explicit Planner(Books& books) : books_(books) {}

  // Something has come free, or the rules have changed, so blocked work is worth another try.
  void wake() { woken_ = true; }

  // Work has arrived or left a line, so fair shares may have shifted.
  void demand_changed() { demand_changed_ = true; }

  Reservations& reservations() { return reservations_; }

  Plan decide(Time now);

 private:
  Line* next_line() const;
  bool attempt(Line& line);
  void consider_reserving(Line& line);
  bool move_others_for(Line& line, Evictor& evictor);
  void commit(Entry& entry, Admission admission);
  void wake_lines();

  bool can_start(const Run& hold) const;
  void start(Entry& entry);
  void start_held_work();
  std::optional<Time> end_of_patience() const;  // the next, of any hold for a resume
  void retry_by(std::optional<Time> time);

  Books& books_;
  Reservations reservations_;
  bool woken_ = false;
  bool demand_changed_ = false;
  std::optional<Time> retry_at_;
  Time patience_checked_;

  // Of the present round.
  std::uint64_t round_ = 0;
  Time now_;
  Plan plan_;
};

}  // namespace stoker::sched
