#pragma once

#include <optional>

#include "core/sched/fair_share.h"
#include "core/sched/room.h"

namespace stoker::sched {

// Who must make way for one waiting work, by the rules of fairness. It evicts none itself.
class Evictor {
 public:
  // Work that `round` placed is not evicted in it.
  Evictor(Books& books, const Entry& entry, Time now, std::uint64_t round)
      : books_(books), entry_(entry), account_(books.account_of(entry)), now_(now), round_(round) {}

  // Tries each of the ways to make room, the mildest first. The work must be waiting in a line.
  std::optional<Room> make_room();

  // By the mildest way alone. Work that leaves without being idle may take all its grace to.
  std::optional<Room> yielded_room(bool only_idle);

  // Room that comes of moving smaller borrowed work, and for each victim, where it goes if it is moved.
  struct Shuffle {
    Room room;
    std::vector<std::optional<Layout>> destinations;
  };
  std::optional<Shuffle> make_room_by_moving();

  // When time alone may change the answer, as when a run becomes old enough to evict.
  std::optional<Time> retry_at() const { return retry_at_; }

  // Until when brisk turnover keeps this work from taking the run for its fair share, or moving it.
  Time spared_until(const Run& run, Cause cause) const;

  // As if no run were too young.
  void ignore_age() { heeds_age_ = false; }

  // From when a run may be evicted. For a fair share, which is no guarantee, each earlier eviction doubles
  // the time, so that long work can finish between claims.
  static Time safe_until(const Books& books, const Run& run, bool for_fair_share);

 private:
  void add(Candidates& candidates, Run& run, Cause cause, double severity = 0);
  bool may_demand(int most);

  void retry_by(Time time);
  std::optional<Room> mildest_room();
  Candidates yielding();
  void add_outranked(Candidates& candidates);
  void add_replaced(Candidates& candidates);
  std::optional<Room> reclaim(const Candidates& given);
  std::optional<Room> reclaim(Candidates candidates, const Allowance& allowance);
  std::optional<Shuffle> rehouse(Room room, Candidates& candidates);
  const FairShares& shares();

  Books& books_;
  const Entry& entry_;
  const Account& account_;
  Time now_;
  std::uint64_t round_;
  bool heeds_age_ = true;
  std::optional<FairShares> shares_;
  std::optional<Time> retry_at_;
};

// Whether `run` must go when the reservation of `holder`'s line is due.
bool yields_to_reservation(const Books& books, const Run& run, const Entry& holder);

}  // namespace stoker::sched
