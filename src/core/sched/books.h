#pragma once

#include <map>
#include <unordered_map>

#include "core/sched/account.h"
#include "core/sched/node_index.h"
#include "core/sched/queue.h"
#include "core/sched/turnover.h"

namespace stoker::sched {

// Everything that the scheduler knows. Its methods keep the cluster, the accounts and the lists in step.
struct Books {
  Books() = default;
  Books(const Books&) = delete;

  Account& account_of(const Entry& entry) { return accounts.at(entry.work.tenant); }
  const Account& account_of(const Entry& entry) const { return accounts.at(entry.work.tenant); }
  bool is_brisk(Time now) const;

  // Its tenant's limits; and for work that is not preemptible, its quota too.
  Allowance hard_allowance(const Entry& entry) const;
  Tally tally(const Layout& layout) const;

  void enqueue(Entry& entry);
  void dequeue(Entry& entry);

  // Sets the room aside for it. It must have no hold yet.
  Run& hold(Entry& entry, Layout layout, Time now);
  void drop_hold(Entry& entry);

  // A run is entered in the cluster, its account and the lists.
  void enter(Run& run);
  void withdraw(Run& run);
  // For any change to an entered run but to its claims.
  void change(Run& run, auto how) {
    count(run, -1);
    how();
    count(run, 1);
  }

  void use_changed(TenantId tenant) { use_changed_.insert(tenant); }
  void note_use(Time now);
  void refresh_costs();

  SchedulerSettings settings;
  Cluster cluster;
  Shapes shapes{cluster.hardware()};
  Costs costs;
  NodeIndex index{cluster, costs};
  std::map<std::string, std::map<NodeNumber, Duration>> data;

  std::map<TenantId, Account> accounts;
  double all_weights = 0;
  std::unordered_map<WorkId, Entry> entries;
  Queue queue;
  Turnover turnover;
  int running = 0;  // with GPUs
  Runs held;
  Runs leaving;
  Runs idle;
  Runs passing;                             // on a reservation
  std::unordered_map<WorkId, Runs> parked;  // by kin

  std::uint64_t serial = 0;
  std::uint64_t turn = 0;           // grows when work comes or goes, or nodes or tenants change
  std::uint64_t version = 1;        // grows with every change that an explanation could show
  std::uint64_t nodes_version = 1;  // and this with those to the nodes themselves

 private:
  void count(Run& run, int sign);

  std::set<TenantId> use_changed_;
};

}  // namespace stoker::sched
