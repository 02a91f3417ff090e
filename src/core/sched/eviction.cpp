#include "core/sched/eviction.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/sched/placer.h"

namespace stoker::sched {
namespace {

using Hours = std::chrono::duration<double, std::ratio<3600>>;

// A loss is in GPU-hours: what the victim has run, and this much for the upset. So of young victims the
// smaller goes, and of like ones the younger.
constexpr double kUpsetHours = 100;
constexpr double kLeastSize = 0.01;  // so that fewer victims beat more
constexpr double kIdleLoss = 1e-3;

// While turnover is brisk, a fair share or a move takes only work this new, until its line has stood still
// for this long.
constexpr Duration kYoung = 6min;
constexpr Duration kLongestStandstill = 48h;
// A quota then takes the youngest, whoever borrowed it. A gang counts as older, since it is slow to place
// again.
constexpr Duration kGangsExtraAge = 2h;
constexpr double kHoursWorthAWait = 1;
constexpr double kMoreThanAnyExcess = 1e12;

// Priorities within tenants and claims between them can go round in a circle. So work that has had others
// evicted this often, and lost its place again, does so no more until there has been both a pause and a
// change.
constexpr int kMostDemands = 2;
constexpr int kMostDemandsForQuota = 6;
constexpr Duration kPauseAfterDemands = 1h;

// Those that an awaited gang has just displaced would otherwise take their fair share back a minute later.
constexpr Duration kTurnOfAnAwaitedGang = 1h;

constexpr int kMostDoublings = 10;
constexpr int kMostMovesTried = 8;

double gpus_of(MilliGpu amount) {
  return static_cast<double>(amount.value) / static_cast<double>(kWholeGpu.value);
}

double loss_of(const Run& run, Cause cause, Time now) {
  const double size = gpus_of(run.gpus.total()) + kLeastSize;
  if (cause == Cause::Idle) {
    return kIdleLoss * size * (1 + 1 / (1 + std::max(Hours(now - *run.idle_since).count(), 0.0)));
  }
  return size * (kUpsetHours + Hours(now - run.started).count());
}

// Grows by a step with each doubling of its age.
double severity_by_age(const Run& run, Time now) {
  const Hours age = now - run.started + (run.entry->spans_nodes ? kGangsExtraAge : Duration::zero());
  return kMoreThanAnyExcess * std::ceil(std::log2(std::max(age / kYoung, 1.0)));
}

bool can_be_reached(const Books& books, const Run& run) {
  return std::ranges::all_of(run.layout.claims,
                             [&](const Claim& claim) { return books.cluster.site(claim.node).schedulable; });
}

}  // namespace

bool yields_to_reservation(const Books& books, const Run& run, const Entry& holder) {
  const Work& work = run.entry->work;
  return holder.line != nullptr && std::ranges::count(run.passed, holder.line->serial) > 0 &&
         work.rank.preemptible &&
         (work.tenant == holder.work.tenant || books.accounts.at(work.tenant).borrowed().contains(&run));
}

Time Evictor::safe_until(const Books& books, const Run& run, bool for_fair_share) {
  const int doublings = for_fair_share ? std::min(run.entry->evictions, kMostDoublings) : 0;
  const Duration turn = for_fair_share && run.awaited ? kTurnOfAnAwaitedGang : Duration::zero();
  return run.started + std::max(books.settings.min_run_time * (1 << doublings), turn);
}

const FairShares& Evictor::shares() {
  return shares_ ? *shares_ : shares_.emplace(fair_shares(books_, now_));
}

void Evictor::add(Candidates& candidates, Run& run, Cause cause, double severity) {
  // A run that is idle or passing was listed already, under its milder cause.
  const bool is_listed = (cause > Cause::Idle && run.idle_since) ||
                         (cause > Cause::Passed && yields_to_reservation(books_, run, entry_));
  // A gang with a worker out of reach still frees its other nodes, but not its tenant's limit, and cannot
  // move.
  const bool must_go_whole = cause == Cause::Moved || run.entry->work.tenant == entry_.work.tenant;
  const bool is_wanted =
      run.entry->resumed_by != nullptr || (entry_.home && entry_.home->parked == run.entry);
  if (run.state != RunState::Running || is_listed || is_wanted ||
      (must_go_whole && !can_be_reached(books_, run))) {
    return;
  }
  const bool for_fair_share = cause == Cause::Borrowed && candidates.only_excess;
  const bool for_quota = cause == Cause::Borrowed && !for_fair_share;
  if (cause > Cause::Passed && !may_demand(for_quota ? kMostDemandsForQuota : kMostDemands)) {
    return;
  }
  const bool is_brisk = books_.is_brisk(now_);
  if (const Time spared = spared_until(run, cause);
      (for_fair_share || cause == Cause::Moved) && now_ < spared) {
    retry_by(spared);
    return;
  }
  Candidate candidate{&run, cause, severity, loss_of(run, cause, now_)};
  if (is_brisk && cause == Cause::Borrowed) {
    candidate.severity += severity_by_age(run, now_);
  }
  // What others were evicted for has its minimum even on a reservation, or their evictions would be useless.
  const bool has_no_minimum =
      cause == Cause::Idle || cause == Cause::Replaced || (cause == Cause::Passed && run.made_way == 0);
  const Time safe = has_no_minimum ? now_ : safe_until(books_, run, for_fair_share);
  if (heeds_age_ && (now_ < safe || run.round == round_)) {
    // A minute's wait for this one is better than evicting one that has run for hours.
    if (!is_brisk || !for_quota || now_ >= entry_.line->patient_until.value_or(Time::max())) {
      retry_by(safe);
      return;
    }
    candidate.safe_until = safe;
    candidate.loss += kHoursWorthAWait * gpus_of(run.gpus.total());
  }
  candidates.list.push_back(candidate);
}

bool Evictor::may_demand(int most) {
  const Demands& demands = entry_.demands;
  if (demands.count < most) {
    return true;
  }
  const Time pause_ends = demands.last + kPauseAfterDemands;
  if (demands.turn != books_.turn && now_ < pause_ends) {
    retry_by(pause_ends);
  }
  return demands.turn != books_.turn && now_ >= pause_ends;
}

Time Evictor::spared_until(const Run& run, Cause cause) const {
  const Work& work = run.entry->work;
  // What waited long for its turn is not new, or the fair order and the fair share would undo each other.
  const bool is_new = now_ - (cause == Cause::Moved ? run.started : work.submitted) <= kYoung;
  // An endpoint's callers are waiting, so only a job is patient.
  if (is_new || !entry_.work.restarts || !books_.is_brisk(now_)) {
    return now_;
  }
  return std::min({std::max(entry_.work.submitted, entry_.line->moved) + kLongestStandstill,
                   books_.turnover.brisk_until(), books_.turnover.giving_back_until(work.tenant)});
}

void Evictor::retry_by(Time time) {
  retry_at_ = std::min(retry_at_.value_or(time), time);
}

// What is leaving anyway, is idle, or was let in on this work's reservation.
Candidates Evictor::yielding() {
  Candidates candidates;
  const auto add_if_yielding = [&](Run* run) {
    if (run->state == RunState::Leaving) {
      candidates.list.push_back({.run = run, .loss = kIdleLoss * kLeastSize});
    } else if (run->idle_since) {
      add(candidates, *run, Cause::Idle);
    }
  };
  // Only its home's work is in its way, unless its tenant's limit is too.
  if (entry_.home && books_.hard_allowance(entry_).obstacle(entry_) == nullptr) {
    Runs there;
    for (const Occupant& occupant : books_.cluster.site(entry_.home->node).occupants) {
      there.insert(occupant.run);
    }
    std::ranges::for_each(there, add_if_yielding);
  } else {
    std::ranges::for_each(books_.leaving, add_if_yielding);
    std::ranges::for_each(books_.idle, add_if_yielding);
  }
  for (Run* run : books_.passing) {
    if (yields_to_reservation(books_, *run, entry_)) {
      add(candidates, *run, Cause::Passed);
    }
  }
  return candidates;
}

void Evictor::add_outranked(Candidates& candidates) {
  for (Run* run : account_.runs()) {
    const Work& work = run->entry->work;
    // An endpoint gains nothing by trading one of its replicas for another.
    const bool is_sibling = work.rank.extra && work.name == entry_.work.name;
    if (work.rank.preemptible && level_of(work.rank) < level_of(entry_.work.rank) && !is_sibling) {
      add(candidates, *run, Cause::Outranked, static_cast<double>(level_of(work.rank)));
    }
  }
}

void Evictor::add_replaced(Candidates& candidates) {
  for (Run* run : account_.runs()) {
    if (run->entry->work.name == entry_.work.name &&
        std::ranges::count(candidates.list, run, &Candidate::run) == 0) {
      add(candidates, *run, Cause::Replaced, run->entry->work.rank.preemptible ? 0 : 1);
    }
  }
}

std::optional<Room> Evictor::reclaim(Candidates candidates, const Allowance& allowance) {
  Allowance at_best = allowance;
  for (const Candidate& candidate : candidates.list) {
    if (candidate.cause && candidate.run->entry->work.tenant == entry_.work.tenant) {
      at_best.refund(*candidate.run, 1);
    }
  }
  if (at_best.obstacle(entry_) != nullptr) {
    return std::nullopt;
  }
  const std::size_t given = candidates.list.size();
  for (const auto& [tenant, account] : books_.accounts) {
    const auto share = shares().find(tenant);
    const MilliGpu excess =
        share == shares().end() ? MilliGpu{} : account.committed() - share->second.may_keep();
    if (tenant == entry_.work.tenant || (candidates.only_excess && excess.value <= 0)) {
      continue;
    }
    candidates.excess.emplace(tenant, excess);
    // A tenant with no quota is guaranteed nothing, so not even its work without GPUs keeps another from its
    // quota.
    const bool any = account.quota().value == 0 && !candidates.only_excess;
    for (Run* run : any ? account.runs() : account.borrowed()) {
      if (run->entry->work.rank.preemptible) {
        add(candidates, *run, Cause::Borrowed);
      }
    }
  }
  return candidates.list.size() > given ? find_room(books_, entry_, allowance, candidates) : std::nullopt;
}

std::optional<Room> Evictor::reclaim(const Candidates& given) {
  // Quotas and shares are of GPUs, so work that has none has no claim on either.
  if (entry_.amount.value == 0 || books_.accounts.size() == 1) {
    return std::nullopt;
  }
  Allowance within_quota = books_.hard_allowance(entry_);
  account_.add_quota(within_quota);
  if (std::optional<Room> room = reclaim(given, within_quota)) {
    return room;
  }
  const auto share = shares().find(entry_.work.tenant);
  Allowance within_share = books_.hard_allowance(entry_);
  account_.add_total(within_share, share == shares().end() ? MilliGpu{} : share->second.may_reclaim());
  Candidates over_their_share = given;
  over_their_share.only_excess = true;
  return reclaim(std::move(over_their_share), within_share);
}

std::optional<Room> Evictor::make_room() {
  std::optional<Room> room = mildest_room();
  if (!room) {
    return std::nullopt;
  }
  std::optional<Time> ready;
  for (const Candidate& victim : room->victims) {
    ready = std::max(ready, victim.safe_until);
  }
  if (!ready) {
    return room;
  }
  std::optional<Time>& patient_until = entry_.line->patient_until;
  patient_until = patient_until.value_or(now_ + books_.settings.min_run_time);
  retry_by(std::min(*ready, *patient_until));
  return std::nullopt;
}

std::optional<Room> Evictor::yielded_room(bool only_idle) {
  Candidates candidates = yielding();
  std::erase_if(candidates.list,
                [&](const Candidate& candidate) { return only_idle && !candidate.run->idle_since; });
  return find_room(books_, entry_, books_.hard_allowance(entry_), candidates);
}

std::optional<Room> Evictor::mildest_room() {
  const Allowance allowance = books_.hard_allowance(entry_);
  Candidates candidates = yielding();
  std::size_t tried = 0;
  const auto try_new_candidates = [&] {
    const bool has_more = std::exchange(tried, candidates.list.size()) < candidates.list.size();
    return has_more ? find_room(books_, entry_, allowance, candidates) : std::nullopt;
  };
  std::optional<Room> room = try_new_candidates();
  if (!room) {
    room = reclaim(candidates);
  }
  if (!room && account_.has_work_below(entry_.work.rank)) {
    add_outranked(candidates);
    const bool outranks_some = candidates.list.size() > tried;
    room = try_new_candidates();
    if (!room && outranks_some) {
      room = reclaim(candidates);
    }
  }
  if (!room && entry_.work.replaces) {
    add_replaced(candidates);
    room = try_new_candidates();
  }
  return room;
}

// Finds each moved victim a place. If one has none, it is struck from the candidates.
std::optional<Evictor::Shuffle> Evictor::rehouse(Room room, Candidates& candidates) {
  Shuffle shuffle{std::move(room)};
  std::vector<Candidate>& victims = shuffle.room.victims;
  std::ranges::sort(victims, std::greater(), [](const Candidate& victim) {
    return std::pair(victim.run->gpus.total(), victim.run->serial);
  });
  std::deque<Run> imagined;
  const auto imagine = [&](const Layout& layout) {
    books_.cluster.attach(imagined.emplace_back(Run{.layout = layout}));
  };
  std::map<TenantId, Allowance> allowances;
  allowances.emplace(entry_.work.tenant, account_.limits())
      .first->second.spend(books_.tally(shuffle.room.layout));
  for (const Candidate& victim : victims) {
    books_.cluster.detach(*victim.run);
  }
  imagine(shuffle.room.layout);

  const Run* homeless = nullptr;
  for (auto victim = victims.begin(); victim != victims.end() && homeless == nullptr; ++victim) {
    std::optional<Layout>& destination = shuffle.destinations.emplace_back();
    if (victim->cause != Cause::Moved) {
      continue;
    }
    const Entry& moved = *victim->run->entry;
    Allowance& allowance =
        allowances.try_emplace(moved.work.tenant, books_.hard_allowance(moved)).first->second;
    allowance.refund(*victim->run, 1);
    destination = place(books_, moved, allowance);
    if (destination) {
      allowance.spend(books_.tally(*destination));
      imagine(*destination);
    } else {
      homeless = victim->run;
    }
  }

  for (const Run& run : imagined) {
    books_.cluster.detach(run);
  }
  for (const Candidate& victim : victims) {
    books_.cluster.attach(*victim.run);
  }
  std::erase_if(candidates.list, [&](const Candidate& candidate) { return candidate.run == homeless; });
  return homeless == nullptr ? std::optional(std::move(shuffle)) : std::nullopt;
}

std::optional<Evictor::Shuffle> Evictor::make_room_by_moving() {
  const Allowance allowance = books_.hard_allowance(entry_);
  if (entry_.amount <= kWholeGpu || books_.cluster.free().total() < entry_.amount ||
      allowance.obstacle(entry_) != nullptr) {
    return std::nullopt;
  }
  Candidates candidates = yielding();
  for (const auto& [tenant, account] : books_.accounts) {
    for (Run* run : account.borrowed()) {
      const Work& work = run->entry->work;
      const bool outranks_it =
          tenant == entry_.work.tenant && level_of(work.rank) > level_of(entry_.work.rank);
      if (work.restarts && run->gpus.total() < entry_.amount && !outranks_it) {
        add(candidates, *run, Cause::Moved);
      }
    }
  }
  for (int tries = 0;
       tries < kMostMovesTried && std::ranges::count(candidates.list, Cause::Moved, &Candidate::cause) > 0;
       ++tries) {
    std::optional<Room> room = find_room(books_, entry_, allowance, candidates);
    if (!room) {
      break;
    }
    if (std::optional<Shuffle> shuffle = rehouse(std::move(*room), candidates)) {
      return shuffle;
    }
  }
  return std::nullopt;
}

}  // namespace stoker::sched
