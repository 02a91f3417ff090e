#include "core/sched/scheduler.h"

#include <algorithm>

#include "core/sched/explain.h"
#include "core/sched/planner.h"

namespace stoker::sched {

struct Scheduler::Parts {
  Entry& add(Work work) {
    CHECK(books.accounts.contains(work.tenant) && !books.entries.contains(work.id));
    Entry& entry = books.entries[work.id];
    entry.serial = ++books.serial;
    ++books.turn;
    entry.shape = books.shapes.of(work.request);
    entry.leader = work.leader && work.leader != work.request ? books.shapes.of(*work.leader) : nullptr;
    entry.work = std::move(work);
    books.costs.observe(entry.shape, entry.work.workers);
    return entry;
  }

  // Works out a run's claims from its placements, which outlast any change to a node.
  void enter_placed(Run& run) {
    run.layout.claims.clear();
    // A worker that is gone claims nothing, on the node of one that is left.
    const auto left =
        std::ranges::find_if(run.placements, [](const Placement& worker) { return bool(worker.node); });
    const Claim nothing{left == run.placements.end() ? 0 : books.cluster.find(left->node).value()};
    for (const Placement& placement : run.placements) {
      run.layout.claims.push_back(placement.node ? books.cluster.claim_of(run.entry->work.tenant, placement)
                                                 : nothing);
    }
    run.gpus = books.tally(run.layout);
    books.enter(run);
  }

  void wait_again(Entry& entry) {
    books.drop_hold(entry);
    if (!entry.run && entry.line == nullptr) {
      books.enqueue(entry);
    }
  }

  // Whoever holds room to resume it in must look again.
  void call_off_resuming(const Entry& parked) {
    if (parked.resumed_by != nullptr) {
      wait_again(*parked.resumed_by);
    }
  }

  void reallocate(Run& run, const Allocation& allocation, auto also) {
    books.withdraw(run);
    run.placements.front().allocation = allocation;
    also();
    enter_placed(run);
    planner.wake();
  }

  // Room was held on the promise that leaving work would free its memory, and some has kept it.
  void drop_holds_without_memory(NodeNumber node) {
    const Site& site = books.cluster.site(node);
    Bytes staying;
    Runs holds;
    for (const Occupant& occupant : site.occupants) {
      staying += occupant.run->state == RunState::Leaving ? Bytes{} : occupant.claim().memory;
      if (occupant.run->state == RunState::Held) {
        holds.insert(occupant.run);
      }
    }
    for (Run* hold :
         staying > site.node.memory ? std::vector(holds.begin(), holds.end()) : std::vector<Run*>()) {
      wait_again(*hold->entry);
    }
  }

  void end_run(Entry& entry) {
    call_off_resuming(entry);
    if (entry.run) {
      books.withdraw(*entry.run);
      entry.run.reset();
      planner.wake();
    }
  }

  void set_node(const Node& node, bool schedulable, const GpuMarks& marks) {
    Runs runs;
    if (const std::optional<NodeNumber> number = books.cluster.find(node.id)) {
      for (const Occupant& occupant : books.cluster.site(*number).occupants) {
        runs.insert(occupant.run);
      }
    }
    std::vector<Run*> placed;
    for (Run* run : std::vector(runs.begin(), runs.end())) {
      if (run->state == RunState::Held) {
        wait_again(*run->entry);
      } else {
        books.withdraw(*run);
        placed.push_back(run);
      }
    }
    const std::size_t kinds = books.cluster.hardware().gpu_kinds().size();
    const auto pool = books.settings.pools.find(node.pool);
    books.cluster.set_node(node, schedulable, pool == books.settings.pools.end() ? Pool{} : pool->second,
                           marks);
    if (books.cluster.hardware().gpu_kinds().size() > kinds) {
      books.shapes.hardware_changed();
      for (auto& [id, account] : books.accounts) {
        account.configure(Tenant(account.tenant()), books.cluster.hardware());
      }
    }
    for (Run* run : placed) {
      enter_placed(*run);
    }
    ++books.nodes_version;
    books.costs.surroundings_changed();
    rules_changed();
  }

  void rules_changed() {
    ++books.turn;
    ++books.version;
    planner.reservations().outdate();
    planner.wake();
  }

  void tenants_changed() {
    books.all_weights = 0;
    for (const auto& [id, account] : books.accounts) {
      books.all_weights += account.tenant().policy.weight;
    }
    rules_changed();
  }

  Books books;
  Planner planner{books};
};

Scheduler::Scheduler() : parts_(std::make_unique<Parts>()) {}
Scheduler::Scheduler(Scheduler&&) noexcept = default;
Scheduler& Scheduler::operator=(Scheduler&&) noexcept = default;
Scheduler::~Scheduler() = default;

void Scheduler::set_settings(SchedulerSettings settings) {
  Books& books = parts_->books;
  const bool pools_changed = settings.pools != books.settings.pools;
  books.settings = std::move(settings);
  for (NodeNumber node = 0; pools_changed && node < books.cluster.sites().size(); ++node) {
    const Site& site = books.cluster.site(node);
    parts_->set_node(Node(site.node), site.schedulable, GpuMarks(site.marks));
  }
  books.costs.surroundings_changed();
  parts_->rules_changed();
}

void Scheduler::set_node(const Node& node, bool schedulable, const GpuMarks& marks) {
  parts_->set_node(node, schedulable, marks);
}

void Scheduler::set_strained(NodeId node, std::vector<std::string> gpus) {
  Cluster& cluster = parts_->books.cluster;
  cluster.set_strained(cluster.find(node).value(), std::move(gpus));
}

void Scheduler::set_data(NodeId node, const std::string& key, Duration saved) {
  Books& books = parts_->books;
  const NodeNumber number = books.cluster.find(node).value();
  std::map<NodeNumber, Duration>& holders = books.data[key];
  holders[number] = saved;
  if (saved <= Duration::zero() && holders.erase(number) > 0 && holders.empty()) {
    books.data.erase(key);
  }
}

void Scheduler::set_tenant(const Tenant& tenant) {
  Books& books = parts_->books;
  Account& account = books.accounts[tenant.id];
  // Room was held under the old limits, which the new ones may never let it use.
  for (Run* hold : std::vector(books.held.begin(), books.held.end())) {
    if (hold->entry->work.tenant == tenant.id) {
      parts_->wait_again(*hold->entry);
    }
  }
  account.configure(tenant, books.cluster.hardware());
  books.use_changed(tenant.id);
  parts_->tenants_changed();
}

void Scheduler::remove_tenant(TenantId tenant) {
  parts_->books.accounts.erase(tenant);
  parts_->tenants_changed();
}

void Scheduler::set_recent_use(TenantId tenant, double gpus, Time as_of) {
  Account& account = parts_->books.accounts.at(tenant);
  account.note_use(as_of, parts_->books.settings.half_life);  // what was adopted has run since then
  account.set_recent_use(gpus, as_of);
}

Result<> Scheduler::check(const Work& work) const {
  return check_satisfiable(parts_->books, work);
}

void Scheduler::submit(Work work) {
  parts_->books.enqueue(parts_->add(std::move(work)));
  parts_->planner.demand_changed();
}

void Scheduler::adopt(Work work, std::span<const Placement> workers, Time started) {
  Entry& entry = parts_->add(std::move(work));
  entry.run = std::make_unique<Run>(Run{.entry = &entry,
                                        .serial = ++parts_->books.serial,
                                        .state = RunState::Running,
                                        .placements = {workers.begin(), workers.end()},
                                        .started = started});
  parts_->enter_placed(*entry.run);
  parts_->rules_changed();
}

void Scheduler::set_rank(WorkId work, Rank rank) {
  Books& books = parts_->books;
  Entry& entry = books.entries.at(work);
  if (entry.work.rank == rank) {
    return;
  }
  books.drop_hold(entry);
  books.dequeue(entry);
  if (entry.run) {
    books.change(*entry.run, [&] { entry.work.rank = rank; });
  } else {
    entry.work.rank = rank;
    books.enqueue(entry);
  }
  parts_->planner.wake();
}

void Scheduler::set_idle(WorkId work, std::optional<Time> since) {
  Run* run = parts_->books.entries.at(work).run.get();
  if (run == nullptr || run->idle_since == since) {
    return;
  }
  if (!run->idle_since) {
    parts_->planner.wake();
  }
  parts_->books.change(*run, [&] { run->idle_since = since; });
}

void Scheduler::leaving(WorkId work) {
  Entry& entry = parts_->books.entries.at(work);
  if (entry.run && entry.run->state == RunState::Running) {
    parts_->call_off_resuming(entry);
    parts_->books.change(*entry.run, [&] { entry.run->state = RunState::Leaving; });
    parts_->planner.wake();
  }
}

void Scheduler::reallocate(WorkId work, const Allocation& allocation) {
  parts_->reallocate(*parts_->books.entries.at(work).run, allocation, [] {});
}

void Scheduler::park(WorkId work, const Allocation& allocation, std::vector<std::string> gpus, Time since) {
  Entry& entry = parts_->books.entries.at(work);
  Run& run = *entry.run;
  parts_->call_off_resuming(entry);
  parts_->reallocate(run, allocation, [&] {
    entry.parked = true;
    entry.return_to = std::move(gpus);
    run.serial = ++parts_->books.serial;
    run.state = RunState::Running;
    run.idle_since = since;
    run.passed.clear();
  });
  parts_->drop_holds_without_memory(run.layout.claims.front().node);
}

void Scheduler::resume(WorkId started, const Allocation& allocation) {
  Books& books = parts_->books;
  Entry& stand_in = books.entries.at(started);
  Run& run = *stand_in.run;
  Entry& resumed = *std::exchange(run.layout.resumes, nullptr);
  books.withdraw(*resumed.run);
  parts_->reallocate(run, allocation, [&] {
    run.entry = &resumed;
    run.resumed = true;
    resumed.run = std::move(stand_in.run);
    resumed.work.rank = stand_in.work.rank;
    resumed.work.submitted = stand_in.work.submitted;
    resumed.evictions = 0;
    resumed.demands = stand_in.demands;
    resumed.parked = false;
    resumed.resumed_by = nullptr;
  });
  books.entries.erase(started);
}

void Scheduler::worker_gone(WorkId work, int rank) {
  Run& run = *parts_->books.entries.at(work).run;
  parts_->books.withdraw(run);
  run.placements.at(static_cast<std::size_t>(rank)) = {};
  parts_->enter_placed(run);
  parts_->planner.wake();
}

void Scheduler::requeue(WorkId work) {
  Entry& entry = parts_->books.entries.at(work);
  parts_->end_run(entry);
  if (!entry.hold) {
    parts_->wait_again(entry);
  }
}

void Scheduler::remove(WorkId work) {
  Books& books = parts_->books;
  const auto found = books.entries.find(work);
  if (found == books.entries.end()) {
    return;
  }
  Entry& entry = found->second;
  const bool had_reservation = entry.line != nullptr && &entry.line->first() == &entry &&
                               parts_->planner.reservations().is_held_by(*entry.line);
  if (entry.hold || had_reservation) {
    parts_->planner.wake();
  }
  if (entry.run && entry.work.restarts && entry.run->gpus.total().value > 0) {
    books.turnover.job_ended(entry.work.tenant);
  }
  parts_->planner.demand_changed();
  books.drop_hold(entry);
  books.dequeue(entry);
  parts_->end_run(entry);
  books.entries.erase(found);
  ++books.turn;
}

Plan Scheduler::decide(Time now) {
  return parts_->planner.decide(now);
}

std::string Scheduler::reason(WorkId work, Time /*now*/) const {
  return summarise(parts_->books, parts_->books.entries.at(work));
}

Explanation Scheduler::explain(WorkId work, Time now) const {
  Books& books = parts_->books;
  books.refresh_costs();
  return sched::explain(books, books.entries.at(work), parts_->planner.reservations(), now);
}

double Scheduler::recent_use(TenantId tenant, Time now) const {
  return parts_->books.accounts.at(tenant).recent_use(now, parts_->books.settings.half_life);
}

TenantStanding Scheduler::standing(TenantId tenant, Time now) const {
  const Books& books = parts_->books;
  const Account& account = books.accounts.at(tenant);
  return {account.committed(), account.waiting, fair_shares(books, now)[tenant].tempered,
          recent_use(tenant, now)};
}

}  // namespace stoker::sched
