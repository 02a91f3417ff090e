#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <map>

#include "core/sched/ledger.h"
#include "core/sched/scheduler.h"

// A cluster around the scheduler, for tests. It checks every plan against ledgers of its own.
namespace stoker::sched {

inline Gpu plain_gpu(const std::string& model = "L4", Bytes memory = gibibytes(24)) {
  return {.model = model, .memory = memory};
}

inline Gpu mig_gpu() {
  return {.model = "A100-80GB",
          .memory = gibibytes(80),
          .mig_profiles = {{"1g.10gb", mebibytes(9856), 1, 1, {0, 1, 2, 3, 4, 5, 6}, 7},
                           {"1g.10gb+me", mebibytes(9856), 1, 1, {0, 1, 2, 3, 4, 5, 6}, 1},
                           {"1g.20gb", mebibytes(19968), 1, 2, {0, 2, 4, 6}, 4},
                           {"2g.20gb", mebibytes(19968), 2, 2, {0, 2, 4}, 3},
                           {"3g.40gb", mebibytes(40192), 3, 4, {0, 4}, 2},
                           {"4g.40gb", mebibytes(40192), 4, 4, {0}, 1},
                           {"7g.80gb", mebibytes(80384), 7, 8, {0}, 1}}};
}

inline ResourceRequest whole(int gpus) {
  return {.gpu = {.count = gpus}};
}
inline ResourceRequest share(int thousandths) {
  return {.gpu = {.count = 1, .fraction = MilliGpu{thousandths}}};
}
inline ResourceRequest slice(const std::string& profile) {
  return {.gpu = {.count = 1, .mig = profile}};
}

class World {
 public:
  struct Placed {
    std::vector<Placement> workers;
    Time started;
    bool leaving = false;
    bool idle = false;
  };

  NodeId add_node(int gpus, const Gpu& kind = plain_gpu(), std::map<std::string, std::string> labels = {}) {
    return add_node({.cpu = kOneCpu * 64,
                     .memory = gibibytes(512),
                     .gpus = std::vector(gpus, kind),
                     .labels = std::move(labels)});
  }

  NodeId add_node(Node node) {
    node.id = NodeId{std::ssize(ledgers) + 1};
    node.name = fmt::format("n{}", node.id.value);
    for (int index = 0; Gpu & gpu : node.gpus) {
      gpu.index = index++;
      gpu.uuid = fmt::format("{}-{}", node.name, gpu.index);
    }
    ledgers.emplace(node.id, node);
    set_up(node.id, true);
    return node.id;
  }

  void set_up(NodeId node, bool up) {
    ledgers.at(node).schedulable = up;
    scheduler.set_node(ledgers.at(node).node(), up);
  }

  TenantId add_tenant(TenantPolicy policy = {}) {
    const TenantId id{std::ssize(policies) + 1};
    policies[id] = policy;
    scheduler.set_tenant({id, fmt::format("t{}", id.value), 0, std::move(policy)});
    return id;
  }

  // Without deciding.
  WorkId submit(Work work) {
    work.id = WorkId{++last_id_};
    work.name = work.name.empty() ? fmt::format("w{}", work.id.value) : work.name;
    work.submitted = now;
    works.emplace(work.id, work);
    scheduler.submit(work);
    return work.id;
  }

  WorkId run(Work work) {
    const WorkId id = submit(std::move(work));
    settle();
    return id;
  }

  void set_idle(WorkId id) {
    placed.at(id).idle = true;
    scheduler.set_idle(id, now);
  }

  void finish(WorkId id) {
    release(id);
    works.erase(id);
    scheduler.remove(id);
  }

  // An evicted run has gone.
  void has_left(WorkId id) {
    if (placed.at(id).idle) {
      finish(id);
    } else {
      release(id);
      scheduler.requeue(id);
    }
  }

  std::vector<WorkId> leaving() const {
    std::vector<WorkId> ids;
    for (const auto& [id, run] : placed) {
      if (run.leaving) {
        ids.push_back(id);
      }
    }
    return ids;
  }

  Plan decide() {
    Plan plan = scheduler.decide(now);
    latest_evictions = plan.evictions;
    for (const Eviction& eviction : plan.evictions) {
      EXPECT_FALSE(placed.at(eviction.work).leaving);
      if (on_eviction) {
        on_eviction(eviction);
      }
      placed.at(eviction.work).leaving = true;
      evictions.push_back(eviction);
    }
    for (const Start& start : plan.starts) {
      commit(start);
    }
    review_at_ = plan.review_at;
    return plan;
  }

  // Until nothing more happens at this instant. Evictions take no time.
  void settle() {
    for (int round = 0; round < kMostRounds; ++round) {
      decide();
      if (leaving().empty() && review_at_.value_or(Time::max()) > now) {
        return;
      }
      for (const WorkId id : leaving()) {
        has_left(id);
      }
    }
    ADD_FAILURE() << "the scheduler never settles";
  }

  void wait(Duration duration) {
    const Time end = now + duration;
    settle();
    while (review_at_ && *review_at_ <= end && !testing::Test::HasFailure()) {
      now = *review_at_;
      settle();
    }
    now = end;
  }

  bool runs(WorkId id) const { return placed.contains(id); }
  bool wants_review() const { return review_at_.has_value(); }
  const Placement& first_worker(WorkId id) const { return placed.at(id).workers.front(); }

  MilliGpu gpus_of(WorkId id, std::string_view model = "") const {
    MilliGpu sum;
    for (const Placement& worker : placed.at(id).workers) {
      for (const GpuGrant& grant : worker.allocation.gpus) {
        const Gpu& gpu = ledgers.at(worker.node).node().gpus.at(grant.index);
        sum += model.empty() || model_matches(model, gpu.model) ? quota_amount(gpu, grant) : MilliGpu{};
      }
    }
    return sum;
  }

  MilliGpu gpus_of(TenantId tenant, std::string_view model = "") const {
    MilliGpu sum;
    for (const auto& [id, run] : placed) {
      sum += works.at(id).tenant == tenant ? gpus_of(id, model) : MilliGpu{};
    }
    return sum;
  }

  Scheduler scheduler;
  Time now{1000h};
  std::map<NodeId, NodeLedger> ledgers;
  std::map<TenantId, TenantPolicy> policies;
  std::map<WorkId, Work> works;
  std::map<WorkId, Placed> placed;
  std::vector<Eviction> evictions;
  std::vector<Eviction> latest_evictions;  // of one plan
  std::function<void(const Eviction&)> on_eviction;

 private:
  static constexpr int kMostRounds = 1000;

  void commit(const Start& start) {
    const Work& work = works.at(start.work);
    EXPECT_FALSE(runs(start.work));
    EXPECT_EQ(start.workers.size(), work.workers) << "a partial gang";
    std::set<std::string> domains;
    for (std::size_t rank = 0; rank < start.workers.size(); ++rank) {
      const Placement& worker = start.workers[rank];
      NodeLedger& ledger = ledgers.at(worker.node);
      EXPECT_TRUE(ledger.schedulable);
      EXPECT_TRUE(ledger.has_room(work.tenant, worker.allocation)) << work.name << " overcommits its node";
      EXPECT_EQ(worker.allocation.gpus.size(),
                (rank == 0 ? work.leader.value_or(work.request) : work.request).gpu.count);
      ledger.take(work.tenant, worker.allocation);
      domains.insert(work.where.topology.require ? ledger.node().labels.at(*work.where.topology.require)
                                                 : "");
    }
    EXPECT_EQ(domains.size(), 1);
    placed[start.work] = {start.workers, now};
  }

  void release(WorkId id) {
    if (const auto run = placed.extract(id)) {
      for (const Placement& worker : run.mapped().workers) {
        ledgers.at(worker.node).release(worker.allocation);
      }
    }
  }

  std::int64_t last_id_ = 0;
  std::optional<Time> review_at_;
};

}  // namespace stoker::sched
