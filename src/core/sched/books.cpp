#include "core/sched/books.h"

#include <algorithm>
#include <utility>

#include "base/result.h"

namespace stoker::sched {

Allowance Books::hard_allowance(const Entry& entry) const {
  const Account& account = account_of(entry);
  Allowance allowance = account.limits();
  if (!entry.work.rank.preemptible && accounts.size() > 1) {
    account.add_quota_for_pinned(allowance, entry.work.rank);
  }
  return allowance;
}

Tally Books::tally(const Layout& layout) const {
  Tally all;
  for (const Claim& claim : layout.claims) {
    all.add(cluster.tally(claim), 1);
  }
  return all;
}

void Books::enqueue(Entry& entry) {
  entry.amount = entry.shape->least_amount() * entry.followers() +
                 (entry.leader ? entry.leader->least_amount() : MilliGpu{});
  entry.spans_nodes = entry.work.workers > 1 && std::ranges::none_of(cluster.kinds(), [&](const auto& kind) {
                        return kWholeGpu * std::ssize(kind.first->gpus) >= entry.amount;
                      });
  account_of(entry).waiting += entry.amount;
  queue.add(entry);
}

void Books::dequeue(Entry& entry) {
  if (entry.line != nullptr) {
    account_of(entry).waiting -= entry.amount;
    queue.remove(entry);
  }
}

Run& Books::hold(Entry& entry, Layout layout, Time now) {
  CHECK(!entry.hold);
  dequeue(entry);
  entry.hold = std::make_unique<Run>(
      Run{.entry = &entry, .serial = ++serial, .layout = std::move(layout), .started = now});
  if (Entry* resumed = entry.hold->layout.resumes) {
    resumed->resumed_by = &entry;
  }
  entry.hold->gpus = tally(entry.hold->layout);
  enter(*entry.hold);
  return *entry.hold;
}

void Books::drop_hold(Entry& entry) {
  if (entry.hold) {
    if (Entry* resumed = entry.hold->layout.resumes) {
      resumed->resumed_by = nullptr;
    }
    withdraw(*entry.hold);
    entry.hold.reset();
  }
}

void Books::count(Run& run, int sign) {
  const auto list = [&](Runs& runs, bool belongs) {
    if (belongs && sign > 0) {
      runs.insert(&run);
    } else if (belongs) {
      runs.erase(&run);
    }
  };
  list(held, run.state == RunState::Held);
  list(leaving, run.state == RunState::Leaving);
  list(idle, run.state == RunState::Running && run.idle_since);
  list(passing, run.state != RunState::Leaving && !run.passed.empty());
  if (run.entry->parked && run.state == RunState::Running) {
    const auto kin = parked.try_emplace(run.entry->work.kin).first;
    list(kin->second, true);
    if (kin->second.empty()) {
      parked.erase(kin);
    }
  }
  account_of(*run.entry).count(run, sign);
  running += run.state == RunState::Running && run.gpus.total().value > 0 ? sign : 0;
  use_changed(run.entry->work.tenant);
  ++version;
}

void Books::enter(Run& run) {
  cluster.attach(run);
  count(run, 1);
}

void Books::withdraw(Run& run) {
  count(run, -1);
  cluster.detach(run);
}

bool Books::is_brisk(Time now) const {
  return running >= Turnover::kMany && now < turnover.brisk_until();
}

void Books::refresh_costs() {
  if (costs.refresh(cluster, settings)) {
    index.costs_changed();
  }
}

void Books::note_use(Time now) {
  for (const TenantId tenant : std::exchange(use_changed_, {})) {
    if (const auto account = accounts.find(tenant); account != accounts.end()) {
      account->second.note_use(now, settings.half_life);
    }
  }
}

}  // namespace stoker::sched
