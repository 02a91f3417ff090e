#include "core/sched/planner.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/sched/headcount.h"
#include "core/sched/placer.h"

namespace stoker::sched {
namespace {

// A round ends here and the next goes on at once, so that other events get their turn.
constexpr int kMostFailuresInARound = 128;
constexpr std::size_t kMostStartsInARound = 1024;

// A gang whose GPUs have waited this long in all goes before other borrowers, one gang at a time.
constexpr Duration kOverdueGpuTime = 2h;

// Between borrowers, work that has waited this long counts as if its tenant had twice the weight, and so on.
constexpr Duration kWaitThatDoublesWeight = 4h;
constexpr double kMostDoublings = 5;

constexpr Duration kLeastTimeBetweenRetries = 1s;

double amount_of(auto quantity) {
  return static_cast<double>(quantity.value);
}

}  // namespace

bool Planner::is_overdue(const Line& line) const {
  const Entry& entry = line.first();
  const std::chrono::duration<double> waited = now_ - entry.work.submitted;
  return entry.work.workers > 1 && waited * amount_of(entry.amount) / amount_of(kWholeGpu) >= kOverdueGpuTime;
}

Planner::Turn Planner::turn_of(const Line& line, bool for_reservation) const {
  const Entry& entry = line.first();
  const Account& account = books_.account_of(entry);
  Turn turn{.since = line.order.since, .serial = entry.serial};
  if (account.could_be_within_quota(entry)) {
    turn.footing = Footing::WithinQuota;
    turn.gpus = amount_of(account.committed()) / amount_of(account.quota());
  } else if (for_reservation && is_overdue(line)) {
    turn.footing = Footing::Overdue;
  } else {
    // Counting half of the next GPU lets weight and history tell between tenants that have borrowed none.
    const double weight = tempered_weight(books_, account, now_);
    const double next = amount_of(std::min(entry.amount, kWholeGpu)) / 2;
    turn.gpus = (amount_of(account.committed() - account.quota()) + next) / weight;
    const double doublings = std::chrono::duration<double>(now_ - line.order.since) / kWaitThatDoublesWeight;
    turn.gpus /= turn.gpus > 0 ? std::exp2(std::clamp(doublings, 0.0, kMostDoublings)) : 1;
    turn.cpus = amount_of(account.cpu()) / weight;
  }
  return turn;
}

bool Planner::goes_before_holder(const Line& line, bool for_reservation) const {
  const Line* holder = reservation_.holder(books_);
  if (holder == nullptr || holder == &line) {
    return true;
  }
  if (holder->first().work.tenant == line.first().work.tenant) {
    return line.order < holder->order;
  }
  return turn_of(line, for_reservation) < turn_of(*holder, true);
}

Line* Planner::next_line() const {
  std::vector<Line*> fronts = books_.queue.fronts();
  if (fronts.empty()) {
    return nullptr;
  }
  Line* next = fronts.front();
  if (fronts.size() > 1) {
    next = std::ranges::min(fronts, {}, [&](const Line* line) { return turn_of(*line, false); });
  }
  Line* holder = reservation_.holder(books_);
  return holder != nullptr && books_.queue.is_ready(*holder) && !goes_before_holder(*next, false) ? holder
                                                                                                  : next;
}

// Work behind the reservation keeps off it if it can, and otherwise passes only if it will not delay it.
std::optional<Planner::Admission> Planner::admit(Line& line,
                                                 const std::function<std::optional<Room>()>& search) {
  std::optional<Room> room = search();
  if (!room) {
    return std::nullopt;
  }
  if (reservation_.holder(books_) == nullptr || reservation_.holder(books_) == &line) {
    return Admission{std::move(*room)};
  }
  if (goes_before_holder(line, false)) {
    reservation_.outdate_if_met(room->layout);
    return Admission{std::move(*room)};
  }
  if (!reservation_.meets(books_, room->layout, now_)) {
    return Admission{std::move(*room)};
  }
  books_.cluster.attach(reservation_.room());
  std::optional<Room> elsewhere = search();
  books_.cluster.detach(reservation_.room());
  if (elsewhere) {
    return Admission{std::move(*elsewhere)};
  }

  const Work& work = line.first().work;
  if (work.time_limit && reservation_.due() && now_ + *work.time_limit <= *reservation_.due()) {
    return Admission{std::move(*room)};
  }
  const bool same_tenant = work.tenant == reservation_.holder(books_)->first().work.tenant;
  // Those that pass must not evict each other in turn.
  const bool evicts_passers = std::ranges::count(room->victims, Cause::Passed, &Candidate::cause) > 0;
  if (work.rank.preemptible && !evicts_passers &&
      (same_tenant || !books_.account_of(line.first()).within_quota(books_.tally(room->layout)))) {
    return Admission{std::move(*room), true};
  }
  line.kept_back = true;
  return std::nullopt;
}

void Planner::commit(Entry& entry, Admission admission) {
  if (entry.line != nullptr) {
    entry.line->moved = now_;
    // Those that passed it owe nothing to the next in its line.
    for (Run* run : Runs(books_.passing)) {
      if (run->passed == entry.line->serial) {
        books_.change(*run, [&] { run->passed = 0; });
      }
    }
    if (entry.line == reservation_.holder(books_)) {
      reservation_.give_to(nullptr);
      woken_ = true;
    }
  }
  int made_way = 0;
  for (const Candidate& victim : admission.room.victims) {
    if (victim.cause) {
      books_.change(*victim.run, [&] { victim.run->state = RunState::Leaving; });
      victim.run->entry->evictions += 1;
      plan_.evictions.push_back({victim.run->entry->work.id, *victim.cause, entry.work.id});
      ++made_way;
    }
  }
  if (std::ranges::any_of(admission.room.victims,
                          [](const Candidate& victim) { return victim.cause > Cause::Passed; })) {
    entry.demands = {entry.demands.count + 1, now_, books_.turn};
  }
  Run& hold = books_.hold(entry, std::move(admission.room.layout), now_);
  hold.made_way = made_way;
  if (admission.passes) {
    books_.change(hold, [&] { hold.passed = reservation_.holder(books_)->serial; });
  }
  demand_changed_ = true;
  woken_ = woken_ || made_way > 0;
  if (admission.room.victims.empty() && !entry.run && books_.account_of(entry).may_start(hold.gpus)) {
    start(entry);
  }
}

void Planner::consider_reserving(Line& line) {
  const Entry& entry = line.first();
  if (entry.work.rank.extra || !goes_before_holder(line, true) ||
      books_.hard_allowance(entry).obstacle(entry) != nullptr) {
    return;
  }
  auto& [version, fits] = line.fits_empty_cluster;
  if (std::exchange(version, books_.nodes_version) != books_.nodes_version) {
    fits = vacancy(books_.cluster, entry, Imagine::Empty).fits;
  }
  if (fits) {
    reservation_.give_to(&line);
  }
}

bool Planner::move_others_for(Line& line, Evictor& evictor) {
  std::optional<Evictor::Shuffle> shuffle = evictor.make_room_by_moving();
  if (!shuffle) {
    return false;
  }
  const std::vector<Candidate> victims = shuffle->room.victims;
  commit(line.first(), {std::move(shuffle->room)});
  for (std::size_t i = 0; i < victims.size(); ++i) {
    if (shuffle->destinations[i]) {
      books_.hold(*victims[i].run->entry, std::move(*shuffle->destinations[i]), now_);
    }
  }
  return true;
}

bool Planner::attempt(Line& line) {
  Entry& entry = line.first();
  line.kept_back = false;
  books_.refresh_costs();
  Evictor evictor(books_, entry, now_, round_);
  if (&line == reservation_.holder(books_) || !books_.queue.is_hopeless(line)) {
    std::optional<Admission> admission = admit(line, [&]() -> std::optional<Room> {
      std::optional<Layout> layout = place(books_, entry, books_.hard_allowance(entry));
      return layout ? std::optional(Room{std::move(*layout)}) : std::nullopt;
    });
    if (!admission && !line.kept_back) {
      admission = admit(line, [&] { return evictor.make_room(); });
    }
    if (admission) {
      commit(entry, std::move(*admission));
      return true;
    }
  }
  books_.queue.block(line, !line.kept_back);
  if (&line == reservation_.holder(books_)) {
    reservation_.give_to(nullptr);
  }
  consider_reserving(line);
  if (&line == reservation_.holder(books_) && move_others_for(line, evictor)) {
    return true;
  }
  retry_by(evictor.retry_at());
  return false;
}

// Whether it fits beside what is really there, without the room that is only held.
bool Planner::can_start(const Run& hold) const {
  if (hold.entry->run || !books_.account_of(*hold.entry).may_start(hold.gpus)) {
    return false;
  }
  std::map<NodeNumber, Occupancy> really_used;
  for (const Claim& claim : hold.layout.claims) {
    const Site& site = books_.cluster.site(claim.node);
    const auto [used, is_new] = really_used.try_emplace(claim.node);
    if (is_new) {
      used->second.clear(*site.kind);
      for (const Occupant& occupant : site.occupants) {
        if (occupant.run->state != RunState::Held) {
          used->second.add(*site.kind, occupant.claim());
        }
      }
    }
    if (!books_.cluster.space(claim.node, used->second).takes(claim)) {
      return false;
    }
    used->second.add(*site.kind, claim);
  }
  return true;
}

void Planner::start(Entry& entry) {
  entry.run = std::move(entry.hold);
  Run& run = *entry.run;
  run.started = now_;
  run.round = round_;
  for (std::size_t rank = 0; rank < run.layout.claims.size(); ++rank) {
    run.placements.push_back(
        books_.cluster.placement_of(run.layout.claims[rank], entry.shape_of(rank).request));
  }
  books_.change(run, [&] { run.state = RunState::Running; });
  plan_.starts.push_back({entry.work.id, run.placements});
}

void Planner::start_held_work() {
  for (Run* hold : Runs(books_.held)) {
    Entry& entry = *hold->entry;
    if (can_start(*hold)) {
      start(entry);
      continue;
    }
    if (entry.run) {
      continue;
    }
    // What it waits for may be slow to leave, and other room may have come free since.
    books_.refresh_costs();
    Allowance allowance = books_.hard_allowance(entry);
    allowance.refund(*hold, 1);
    std::optional<Layout> layout = place(books_, entry, allowance);
    if (layout && books_.account_of(entry).may_start(books_.tally(*layout))) {
      books_.drop_hold(entry);
      commit(entry, {{std::move(*layout)}});
    }
  }
}

void Planner::retry_by(std::optional<Time> time) {
  if (time) {
    retry_at_ = std::min(retry_at_.value_or(*time), *time);
  }
}

Plan Planner::decide(Time now) {
  now_ = now;
  ++round_;

  books_.turnover.date_endings(now);
  if (retry_at_ && *retry_at_ <= now) {
    woken_ = true;
  }
  if (woken_) {
    start_held_work();
  }

  int failures = 0;
  Line* line = nullptr;
  while (true) {
    if (std::exchange(woken_, false)) {
      retry_at_.reset();
      books_.queue.wake();
      if (const Line* holder = reservation_.holder(books_); holder != nullptr && !is_overdue(*holder)) {
        reservation_.give_to(nullptr);
      }
    }
    line = next_line();
    if (line == nullptr || failures == kMostFailuresInARound || plan_.starts.size() >= kMostStartsInARound) {
      break;
    }
    failures += attempt(*line) ? 0 : 1;
  }

  if (std::exchange(demand_changed_, false) && books_.accounts.size() > 1 && books_.queue.has_blocked()) {
    retry_by(now + std::max(books_.settings.min_run_time, kLeastTimeBetweenRetries));
  }
  if (!books_.queue.has_blocked()) {
    retry_at_.reset();
  }
  books_.note_use(now);
  plan_.review_at = line != nullptr ? now : retry_at_;
  return std::exchange(plan_, {});
}

}  // namespace stoker::sched
