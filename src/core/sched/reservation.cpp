#include "core/sched/reservation.h"

#include <algorithm>
#include <cmath>

#include "core/sched/eviction.h"
#include "core/sched/headcount.h"

namespace stoker::sched {
namespace {

// Other nodes may have come closer to being free, so the room is chosen again when it is this old.
constexpr Duration kChoiceLasts = 5min;

constexpr double kNever = std::numeric_limits<double>::max();
constexpr Duration kShortRun = 10min;

// Its severity is how long it may yet run, in microseconds.
Candidate blocker(const Books& books, Run& run, const Entry& entry, Time now) {
  const Work& work = run.entry->work;
  if (run.state == RunState::Leaving || run.idle_since || yields_to_reservation(books, run, entry)) {
    return {.run = &run};
  }
  // The longer work has run, the longer it tends to go on.
  const double staying_power =
      std::log2(2 + std::chrono::duration<double>(std::max(now - run.started, Duration::zero())) / kShortRun);
  const double left =
      work.time_limit
          ? static_cast<double>(std::max(run.started + *work.time_limit - now, Duration::zero()).count())
          : kNever;
  return {.run = &run, .severity = left, .loss = staying_power};
}

}  // namespace

std::optional<Forecast> forecast(Books& books, const Entry& entry, Time now) {
  Candidates candidates;
  for (const auto& [tenant, account] : books.accounts) {
    for (Run* run : account.runs()) {
      candidates.list.push_back(blocker(books, *run, entry, now));
    }
  }
  for (Run* run : books.leaving) {
    candidates.list.push_back(blocker(books, *run, entry, now));
  }
  std::optional<Room> room = find_room(books, entry, books.hard_allowance(entry), candidates);
  if (!room) {
    return std::nullopt;
  }
  double longest = 0;
  for (const Candidate& victim : room->victims) {
    longest = std::max(longest, victim.severity);
  }
  return Forecast{std::move(room->layout),
                  longest < kNever ? std::optional(now + Duration(std::llround(longest))) : std::nullopt};
}

bool Reservation::meets(Books& books, const Layout& layout, Time now) {
  const Entry& entry = books.queue.find(holder_)->first();
  // A node that has come free outside the reservation may serve it better than one that it waits for.
  const Gang gang(entry, books.hard_allowance(entry));
  const auto is_new_room = [&](const Claim& claim) {
    return !nodes_.contains(claim.node) && admits(books.cluster.site(claim.node), entry.work.where) &&
           gang.seats(books.cluster.space(claim.node)).size() > 0;
  };
  if (chosen_for_ != entry.work.id || now >= chosen_at_ + kChoiceLasts ||
      (now > chosen_at_ && std::ranges::any_of(layout.claims, is_new_room))) {
    Forecast soonest = forecast(books, entry, now).value_or(Forecast{});
    chosen_for_ = entry.work.id;
    chosen_at_ = now;
    due_ = soonest.due;
    room_.layout = std::move(soonest.layout);
    nodes_.clear();
    for (const Claim& claim : room_.layout.claims) {
      nodes_.insert(claim.node);
    }
  }
  return shares_a_node(layout);
}

void Reservation::outdate_if_met(const Layout& layout) {
  if (shares_a_node(layout)) {
    chosen_for_ = {};
  }
}

bool Reservation::shares_a_node(const Layout& layout) const {
  return std::ranges::any_of(layout.claims, [&](const Claim& claim) { return nodes_.contains(claim.node); });
}

bool compete(const Cluster& cluster, const Entry& a, const Entry& b) {
  Occupancy empty;
  return std::ranges::any_of(cluster.sites(), [&](const Site& site) {
    empty.clear(*site.kind);
    const auto could_hold = [&](const Entry& entry) {
      return admits(site, entry.work.where) &&
             Space{cluster.hardware(), *site.kind, empty}.slots({entry.shape.get()}, 1) == 1;
    };
    return could_hold(a) && could_hold(b);
  });
}

bool Reservations::is_held_by(const Line& line) const {
  const auto own = of_allowance.find(line.first().work.tenant);
  return of_nodes.contains(line.serial) || (own != of_allowance.end() && own->second == line.serial);
}

void Reservations::release(const Line& line) {
  of_nodes.erase(line.serial);
  if (is_held_by(line)) {
    of_allowance.erase(line.first().work.tenant);
  }
}

void Reservations::outdate() {
  rooms.clear();
}

void Reservations::tidy(const Queue& queue) {
  std::erase_if(of_nodes, [&](std::uint64_t serial) { return queue.find(serial) == nullptr; });
  std::erase_if(of_allowance, [&](const auto& row) { return queue.find(row.second) == nullptr; });
  std::erase_if(rooms, [&](const auto& row) { return queue.find(row.first) == nullptr; });
}

}  // namespace stoker::sched
