#include "core/sched/backfill.h"

#include <algorithm>

#include "core/sched/eviction.h"

namespace stoker::sched {
namespace {

// Work within its quota cannot be evicted, so it keeps off another's reservation; but one that is due at no
// known time may never be.
constexpr Duration kLongestWaitWithinQuota = 1h;

}  // namespace

bool Backfill::keep_back(const Line& holder) {
  line_.kept_back = true;
  line_.kept_until = reservations_.of(holder).due();
  return false;
}

bool Backfill::ends_in_time(const Line& holder, const Layout& layout) {
  Reservation& reservation = reservations_.of(holder);
  if (work_.time_limit) {
    reservation.meets(books_, layout, now_);
  }
  return work_.time_limit && reservation.due() && now_ + *work_.time_limit <= *reservation.due();
}

bool Backfill::pass_until_due(const Line& holder, Admission& admission) {
  const std::optional<Time> due = reservations_.of(holder).due();
  const bool too_brief = due && now_ < *due && *due < now_ + books_.settings.min_run_time;
  if (too_brief) {
    retry_at_ = due;
  }
  // Those that pass must not evict each other in turn.
  const bool evicts_passers =
      std::ranges::count(admission.room.victims, Cause::Passed, &Candidate::cause) > 0;
  if (!work_.rank.preemptible || too_brief || evicts_passers) {
    return keep_back(holder);
  }
  admission.passes.push_back(holder.serial);
  return true;
}

bool Backfill::pass_on_nodes(const Line& holder, Admission& admission) {
  if (ends_in_time(holder, admission.room.layout)) {
    return true;
  }
  const bool same_tenant = work_.tenant == holder.first().work.tenant;
  // It would lose at once the room that it evicts for. Another tenant's claim to that room stands, though.
  if (std::ranges::any_of(admission.room.victims, [&](const Candidate& victim) {
        return victim.cause > Cause::Passed && !yields_to_reservation(books_, *victim.run, holder.first());
      })) {
    return !same_tenant || keep_back(holder);
  }
  if (same_tenant || !books_.accounts.at(work_.tenant).within_quota(books_.tally(admission.room.layout))) {
    return pass_until_due(holder, admission);
  }
  if (reservations_.of(holder).due()) {
    return keep_back(holder);
  }
  retry_at_ = work_.submitted + kLongestWaitWithinQuota;
  return now_ >= *retry_at_ || keep_back(holder);
}

bool Backfill::pass_on_allowance(const Line& holder, Admission& admission) {
  const Entry& waiting = holder.first();
  const Account& account = books_.account_of(waiting);
  const Tally gpus = books_.tally(admission.room.layout);
  // Whether the holder will need some of what this takes.
  const auto is_short = [&](Allowance allowance) {
    const bool could_ever_do = allowance.in_full().obstacle(waiting) == nullptr;
    const bool takes_from_it = gpus.total().value > 0 && allowance.covers(gpus);
    allowance.spend(gpus);
    return could_ever_do && takes_from_it && allowance.obstacle(waiting) != nullptr;
  };
  Allowance quota;
  account.add_quota(quota);
  const bool delays_it =
      is_short(books_.hard_allowance(waiting)) || (work_.rank.preemptible && is_short(quota));
  return !delays_it || std::ranges::count(admission.passes, holder.serial) > 0 ||
         ends_in_time(holder, admission.room.layout) || pass_until_due(holder, admission);
}

std::optional<Admission> Backfill::admit(const std::function<std::optional<Room>()>& search) {
  std::optional<Room> room = search();
  if (!room) {
    return std::nullopt;
  }
  std::vector<const Line*> ahead;
  for (const std::uint64_t serial : reservations_.of_nodes) {
    const Line& holder = *books_.queue.find(serial);
    if (order_.is_ahead(line_, holder)) {
      reservations_.of(holder).outdate_if_met(room->layout);
    } else {
      ahead.push_back(&holder);
    }
  }
  std::vector<const Line*> in_the_way = ahead;
  std::erase_if(in_the_way, [&](const Line* holder) {
    return !reservations_.of(*holder).meets(books_, room->layout, now_);
  });
  if (!in_the_way.empty()) {
    for (const Line* holder : ahead) {
      books_.cluster.attach(reservations_.of(*holder).room());
    }
    if (std::optional<Room> elsewhere = search()) {
      room = std::move(elsewhere);
      in_the_way.clear();
    }
    for (const Line* holder : ahead) {
      books_.cluster.detach(reservations_.of(*holder).room());
    }
  }

  Admission admission{std::move(*room)};
  if (!std::ranges::all_of(in_the_way,
                           [&](const Line* holder) { return pass_on_nodes(*holder, admission); })) {
    return std::nullopt;
  }
  const auto own = reservations_.of_allowance.find(work_.tenant);
  const Line* holder = own == reservations_.of_allowance.end() ? nullptr : books_.queue.find(own->second);
  if (holder != nullptr && !order_.is_ahead(line_, *holder) && !pass_on_allowance(*holder, admission)) {
    return std::nullopt;
  }
  return admission;
}

}  // namespace stoker::sched
