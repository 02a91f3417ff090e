#include "core/sched/planner.h"

#include <algorithm>
#include <utility>

#include "core/sched/headcount.h"
#include "core/sched/homecoming.h"
#include "core/sched/placer.h"

namespace stoker::sched {
namespace {

// A round ends here and the next goes on at once, so that other events get their turn.
constexpr int kMostFailuresInARound = 128;
constexpr std::size_t kMostStartsInARound = 1024;

constexpr std::size_t kMostReservations = 8;  // of nodes
constexpr Duration kLeastTimeBetweenRetries = 1s;

// Until then, room that is held for a resume is not given up for a slower start elsewhere.
constexpr Duration kPatienceToResume = 30s;

}  // namespace

Line* Planner::next_line() const {
  const std::vector<Line*> fronts = books_.queue.fronts();
  if (fronts.empty()) {
    return nullptr;
  }
  const FairOrder order(books_, now_);
  Line* next = order.first_of(fronts);
  for (const std::uint64_t serial : reservations_.of_nodes) {
    if (Line* holder = books_.queue.find(serial);
        books_.queue.is_ready(*holder) && !order.is_ahead(*next, *holder)) {
      return holder;
    }
  }
  return next;
}

void Planner::commit(Entry& entry, Admission admission) {
  bool awaited = std::ranges::count(admission.room.victims, Cause::Passed, &Candidate::cause) > 0;
  if (Line* line = entry.line) {
    line->moved = now_;
    // Those that passed it owe nothing to the next in its line.
    for (Run* run : Runs(books_.passing)) {
      if (std::ranges::count(run->passed, line->serial) > 0) {
        books_.change(*run, [&] { std::erase(run->passed, line->serial); });
      }
    }
    awaited = awaited ||
              (reservations_.of_nodes.contains(line->serial) && FairOrder(books_, now_).is_overdue(*line));
    woken_ = woken_ || reservations_.is_held_by(*line);
    reservations_.release(*line);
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
  hold.awaited = awaited && entry.amount > kWholeGpu;
  if (!admission.passes.empty()) {
    books_.change(hold, [&] { hold.passed = std::move(admission.passes); });
  }
  demand_changed_ = true;
  woken_ = woken_ || made_way > 0;
  if (admission.room.victims.empty() && !entry.run && books_.account_of(entry).may_start(hold.gpus)) {
    start(entry);
  }
}

void Planner::consider_reserving(Line& line) {
  const Entry& entry = line.first();
  Allowance allowance = books_.hard_allowance(entry);
  if (entry.work.rank.extra || allowance.in_full().obstacle(entry) != nullptr) {
    return;
  }
  auto& [version, fits] = line.fits_empty_cluster;
  if (std::exchange(version, books_.nodes_version) != books_.nodes_version) {
    fits = vacancy(books_.cluster, entry, Imagine::Empty).fits;
  }
  if (!fits) {
    return;
  }
  const FairOrder order(books_, now_);
  std::uint64_t& own = reservations_.of_allowance.try_emplace(entry.work.tenant, line.serial).first->second;
  own = order.takes_over(line, *books_.queue.find(own)) ? line.serial : own;

  // Other tenants need not keep off any nodes while it waits for its own tenant's work to end.
  for (const Run* run : books_.passing) {
    if (run->entry->work.tenant == entry.work.tenant && yields_to_reservation(books_, *run, entry)) {
      allowance.refund(*run, 1);
    }
  }
  if (allowance.obstacle(entry) != nullptr) {
    return;
  }
  std::set<std::uint64_t> holders{line.serial};
  for (const std::uint64_t serial : reservations_.of_nodes) {
    const Line& holder = *books_.queue.find(serial);
    if (!compete(books_.cluster, entry, holder.first())) {
      holders.insert(serial);
    } else if (!order.takes_over(line, holder)) {
      return;
    }
  }
  if (holders.size() <= kMostReservations) {
    reservations_.of_nodes = std::move(holders);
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
  if (!reservations_.is_held_by(line) && books_.queue.is_hopeless(line) &&
      !books_.parked.contains(entry.work.kin) && !FairOrder(books_, now_).is_overdue(line)) {
    books_.queue.block(line, /*for_want_of_room=*/false);
    return false;
  }
  books_.refresh_costs();
  Evictor evictor(books_, entry, now_, round_);
  Backfill backfill(books_, reservations_, line, now_);
  std::optional<Admission> admission;
  const auto consider = [&](const std::function<std::optional<Room>()>& search) {
    if (!admission) {
      admission = backfill.admit(search);
    }
  };
  // Resuming is worth another's idle replica, but not work that could have gone on.
  const Homecoming homecoming(books_, entry, now_, round_);
  if (homecoming.is_possible()) {
    consider([&] { return homecoming.free_room(); });
    consider([&] { return homecoming.yielded_room(/*only_idle=*/true); });
  }
  consider([&]() -> std::optional<Room> {
    std::optional<Layout> layout = place(books_, entry, books_.hard_allowance(entry));
    return layout ? std::optional(Room{std::move(*layout)}) : std::nullopt;
  });
  if (homecoming.is_possible()) {
    consider([&] { return homecoming.yielded_room(/*only_idle=*/false); });
    consider([&] { return evictor.yielded_room(/*only_idle=*/false); });
    consider([&] { return homecoming.any_room(); });
  }
  consider([&] { return evictor.make_room(); });
  if (admission) {
    commit(entry, std::move(*admission));
    return true;
  }
  books_.queue.block(line, !line.kept_back);
  reservations_.release(line);
  consider_reserving(line);
  if (reservations_.of_nodes.contains(line.serial) && move_others_for(line, evictor)) {
    return true;
  }
  retry_by(evictor.retry_at());
  retry_by(backfill.retry_at() > now_ ? backfill.retry_at() : std::nullopt);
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
  if (const Entry* resumed = run.layout.resumes) {
    plan_.starts.back().resumes = resumed->work.id;
  }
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
    if (const Time patient_until = hold->started + kPatienceToResume;
        hold->layout.resumes != nullptr && now_ < patient_until) {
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

std::optional<Time> Planner::end_of_patience() const {
  for (const Run* hold : books_.held) {  // the oldest first
    if (hold->layout.resumes != nullptr && hold->started + kPatienceToResume > patience_checked_) {
      return hold->started + kPatienceToResume;
    }
  }
  return std::nullopt;
}

void Planner::retry_by(std::optional<Time> time) {
  if (time) {
    retry_at_ = std::min(retry_at_.value_or(*time), *time);
  }
}

// The fair order may have changed, so each reservation but an overdue one goes to whoever is now blocked
// first.
void Planner::wake_lines() {
  retry_at_.reset();
  books_.queue.wake();
  reservations_.of_allowance.clear();
  const FairOrder order(books_, now_);
  std::erase_if(reservations_.of_nodes,
                [&](std::uint64_t serial) { return !order.is_overdue(*books_.queue.find(serial)); });
}

Plan Planner::decide(Time now) {
  now_ = now;
  ++round_;

  books_.turnover.date_endings(now);
  reservations_.tidy(books_.queue);
  if (retry_at_ && *retry_at_ <= now) {
    woken_ = true;
  }
  if (std::optional<Time> due = end_of_patience(); due && *due <= now) {
    patience_checked_ = now;
    woken_ = true;
  }
  if (woken_) {
    start_held_work();
  }

  int failures = 0;
  Line* line = nullptr;
  while (true) {
    if (std::exchange(woken_, false)) {
      wake_lines();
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
  if (const std::optional<Time> due = end_of_patience()) {
    plan_.review_at = std::min(plan_.review_at.value_or(*due), *due);
  }
  return std::exchange(plan_, {});
}

}  // namespace stoker::sched
