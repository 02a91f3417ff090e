#pragma once

#include <functional>
#include <optional>

#include "core/sched/eviction.h"
#include "core/sched/reservation.h"

namespace stoker::sched {

// Goes through the waiting work in the fair order, and starts what it can.
class Planner {
 public:
  explicit Planner(Books& books) : books_(books) {}

  // Something has come free, or the rules have changed, so blocked work is worth another try.
  void wake() { woken_ = true; }

  // Work has arrived or left a line, so fair shares may have shifted.
  void demand_changed() { demand_changed_ = true; }

  Reservation& reservation() { return reservation_; }

  Plan decide(Time now);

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

  // Room, and whether it lies on the reservation.
  struct Admission {
    Room room;
    bool passes = false;
  };

  Turn turn_of(const Line& line, bool for_reservation) const;
  bool is_overdue(const Line& line) const;
  bool goes_before_holder(const Line& line, bool for_reservation) const;
  Line* next_line() const;

  bool attempt(Line& line);
  std::optional<Admission> admit(Line& line, const std::function<std::optional<Room>()>& search);
  bool move_others_for(Line& line, Evictor& evictor);
  void consider_reserving(Line& line);
  void commit(Entry& entry, Admission admission);

  bool can_start(const Run& hold) const;
  void start(Entry& entry);
  void start_held_work();
  void retry_by(std::optional<Time> time);

  Books& books_;
  Reservation reservation_;
  bool woken_ = false;
  bool demand_changed_ = false;
  std::optional<Time> retry_at_;

  // Of the present round.
  std::uint64_t round_ = 0;
  Time now_;
  Plan plan_;
};

}  // namespace stoker::sched
