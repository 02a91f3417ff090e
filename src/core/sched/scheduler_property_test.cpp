#include <cstdlib>

#include "core/sched/test_world.h"

// Each property runs on many seeded random clusters. A failure names its seed, and STOKER_SEEDS asks for
// more.
namespace stoker::sched {
namespace {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : source_(seed) {}

  int below(int end) { return static_cast<int>(source_.next<WorkId>().value % end); }
  bool one_in(int times) { return below(times) == 0; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }

 private:
  IdSource source_;
};

ResourceRequest random_request(Dice& dice) {
  ResourceRequest request = dice.pick({whole(1), whole(1), whole(2), whole(2), whole(4), whole(0), share(250),
                                       share(600), slice("1g.10gb"), slice("3g.40gb"), slice("2g.20gb"),
                                       ResourceRequest{.gpu = {.count = 1, .memory = gibibytes(10)}},
                                       ResourceRequest{.gpu = {.count = 2, .fraction = MilliGpu{500}}}});
  if (dice.one_in(4)) {
    request.cpu = kOneCpu * dice.pick({2, 4, 7});
  }
  if (request.gpu.count > 0 && !request.gpu.mig && dice.one_in(6)) {
    request.gpu.models = {dice.pick({"L4", "A100"})};
  }
  return request;
}

Work random_work(Dice& dice, int tenants) {
  Work work{.tenant = TenantId{1 + dice.below(tenants)}, .request = random_request(dice), .restarts = true};
  work.workers = dice.pick({1, 1, 1, 2, 3});
  if (work.workers > 1 && dice.one_in(4)) {
    work.leader = dice.pick({whole(0), whole(1), share(250)});
  }
  if (work.workers > 1 && dice.one_in(3)) {
    work.where.topology.require = "rack";
  }
  work.rank = {.priority = dice.pick({10, 50, 50, 50, 90}), .preemptible = !dice.one_in(6)};
  return work;
}

void add_random_nodes(World& world, Dice& dice, int count, std::initializer_list<int> sizes) {
  for (int i = 0; i < count; ++i) {
    world.add_node({.cpu = kOneCpu * dice.pick({8, 16, 64}),
                    .memory = gibibytes(256),
                    .gpus = std::vector(dice.pick(sizes), dice.one_in(2) ? mig_gpu() : plain_gpu()),
                    .labels = {{"rack", dice.pick({"a", "b"})}}});
  }
}

int add_random_tenants(World& world, Dice& dice) {
  const int tenants = 1 + dice.below(3);
  for (int i = 0; i < tenants; ++i) {
    TenantPolicy policy{.quota = kWholeGpu * dice.pick({0, 0, 1, 2, 4}),
                        .weight = dice.pick({1.0, 1.0, 3.0})};
    if (dice.one_in(3)) {
      policy.limit = policy.quota + MilliGpu{dice.pick({0, 500, 3000})};
    }
    if (dice.one_in(5)) {
      policy.model_limits["A100"] = kWholeGpu * 2;
    }
    world.add_tenant(policy);
  }
  return tenants;
}

void for_each_seed(const std::function<void(World&, Dice&)>& property) {
  const char* asked = std::getenv("STOKER_SEEDS");
  const std::uint64_t seeds = asked == nullptr ? 200 : std::stoul(asked);
  for (std::uint64_t seed = 1; seed <= seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    World world;
    Dice dice(seed);
    property(world, dice);
  }
}

MilliGpu staying(const World& world, TenantId tenant, bool pinned_only) {
  MilliGpu sum;
  for (const auto& [id, run] : world.placed) {
    const Work& work = world.works.at(id);
    const bool counts = work.tenant == tenant && !run.leaving && !(pinned_only && work.rank.preemptible);
    sum += counts ? world.gpus_of(id) : MilliGpu{};
  }
  return sum;
}

void expect_limits_and_quotas_hold(const World& world) {
  for (const auto& [tenant, policy] : world.policies) {
    EXPECT_LE(world.gpus_of(tenant).value, policy.limit.value_or(kWholeGpu * 1000).value);
    for (const auto& [model, limit] : policy.model_limits) {
      EXPECT_LE(world.gpus_of(tenant, model).value, limit.value);
    }
    if (world.policies.size() > 1) {
      EXPECT_LE(staying(world, tenant, /*pinned_only=*/true).value, policy.quota.value);
    }
  }
}

// What a tenant keeps must leave no room in its quota for the victim.
void expect_it_was_borrowed(const World& world, TenantId tenant, MilliGpu victim) {
  MilliGpu kept = world.scheduler.standing(tenant, world.now).allocated;
  for (const Eviction& other : world.latest_evictions) {
    const bool by_its_own_choice =
        other.cause == Cause::Idle || world.works.at(other.makes_way_for).tenant == tenant;
    kept += by_its_own_choice && world.works.at(other.work).tenant == tenant ? world.gpus_of(other.work)
                                                                             : MilliGpu{};
  }
  EXPECT_GT((kept + victim).value, world.policies.at(tenant).quota.value);
}

void expect_eviction_is_allowed(const World& world, const Eviction& eviction) {
  const Work& victim = world.works.at(eviction.work);
  const Work& claimant = world.works.at(eviction.makes_way_for);
  const World::Placed& run = world.placed.at(eviction.work);
  EXPECT_EQ(eviction.cause == Cause::Idle, run.idle);
  if (run.idle) {
    return;
  }
  EXPECT_TRUE(victim.rank.preemptible);
  EXPECT_TRUE(eviction.cause == Cause::Passed || world.now - run.started >= SchedulerSettings().min_run_time);
  if (victim.tenant != claimant.tenant && world.policies.at(victim.tenant).quota.value > 0) {
    expect_it_was_borrowed(world, victim.tenant, world.gpus_of(eviction.work));
  } else if (eviction.cause == Cause::Outranked) {
    EXPECT_LT(victim.rank.priority, claimant.rank.priority);
  }
}

WorkId random_key(Dice& dice, const auto& map) {
  return std::next(map.begin(), dice.below(static_cast<int>(map.size())))->first;
}

// Evictions take their time, nodes come and go, and users change their minds.
void random_event(World& world, Dice& dice, int tenants) {
  const int event = dice.below(20);
  if (event < 7) {
    Work work = random_work(dice, tenants);
    work.time_limit = dice.one_in(3) ? std::optional<Duration>(1min * dice.pick({2, 30})) : std::nullopt;
    world.submit(work);
  } else if (event < 9 && !world.works.empty()) {
    world.finish(random_key(dice, world.works));
  } else if (event < 10 && !world.placed.empty()) {
    if (const WorkId id = random_key(dice, world.placed); world.works.at(id).rank.preemptible) {
      world.set_idle(id);
    }
  } else if (event < 14 && !world.leaving().empty()) {
    world.has_left(world.leaving().at(dice.below(static_cast<int>(world.leaving().size()))));
  } else if (event == 14) {
    world.set_up(NodeId{1 + dice.below(static_cast<int>(world.ledgers.size()))}, !dice.one_in(3));
  } else if (event == 15 && !world.works.empty()) {
    EXPECT_NE(world.scheduler.explain(random_key(dice, world.works), world.now).summary, "");
  } else {
    world.now += dice.pick<Duration>({1s, 40s, 10min, 9h});
  }
}

TEST(SchedulerProperty, NothingIsOvercommittedNoGangIsPartialAndQuotasHold) {
  std::set<Cause> causes;
  for_each_seed([&](World& world, Dice& dice) {
    add_random_nodes(world, dice, 2 + dice.below(3), {2, 4, 8});
    const int tenants = add_random_tenants(world, dice);
    world.on_eviction = [&](const Eviction& eviction) {
      expect_eviction_is_allowed(world, eviction);
      causes.insert(eviction.cause);
    };
    for (int step = 0; step < 200; ++step) {
      random_event(world, dice, tenants);
      if (!dice.one_in(4)) {
        world.decide();
        expect_limits_and_quotas_hold(world);
      }
    }
  });
  EXPECT_THAT(causes, testing::ElementsAre(Cause::Idle, Cause::Passed, Cause::Borrowed, Cause::Outranked,
                                           Cause::Moved));
}

// Whether the claimant's placement could have stood beside this victim, with the others gone.
bool could_have_stayed(std::map<NodeId, NodeLedger> ledgers, TenantId tenant, const World::Placed& victim,
                       TenantId claimant, const std::vector<Placement>& claimed) {
  for (const Placement& worker : victim.workers) {
    ledgers.at(worker.node).take(tenant, worker.allocation);
  }
  return std::ranges::all_of(claimed, [&](const Placement& worker) {
    const bool fits = ledgers.at(worker.node).has_room(claimant, worker.allocation);
    ledgers.at(worker.node).take(claimant, worker.allocation);
    return fits;
  });
}

TEST(SchedulerProperty, NoEvictionIsUseless) {
  int checked = 0;
  for_each_seed([&](World& world, Dice& dice) {
    add_random_nodes(world, dice, 2 + dice.below(2), {2, 4});
    const TenantId borrower = world.add_tenant();
    const TenantId owner = world.add_tenant({.quota = kWholeGpu * 100});
    for (int i = 0; i < 12; ++i) {
      Work work = random_work(dice, 1);
      work.rank = {};
      if (const WorkId id = world.run(work); !world.runs(id)) {
        world.finish(id);
      }
    }
    world.wait(1h);
    const std::map<WorkId, World::Placed> before = world.placed;
    Work urgent = random_work(dice, 1);
    urgent.tenant = owner;
    const WorkId claimant = world.submit(urgent);
    const std::vector<Eviction> evictions = world.decide().evictions;
    for (const Eviction& eviction : evictions) {
      world.finish(eviction.work);
    }
    const std::map<NodeId, NodeLedger> cleared = world.ledgers;
    world.settle();
    for (const Eviction& eviction : evictions) {
      ASSERT_TRUE(world.runs(claimant));
      EXPECT_FALSE(could_have_stayed(cleared, borrower, before.at(eviction.work), owner,
                                     world.placed.at(claimant).workers));
      ++checked;
    }
  });
  EXPECT_GT(checked, 50);
}

TEST(SchedulerProperty, EveryEvictionLetsItsClaimantStart) {
  for_each_seed([](World& world, Dice& dice) {
    add_random_nodes(world, dice, 2 + dice.below(3), {2, 4, 8});
    const int tenants = add_random_tenants(world, dice);
    for (int step = 0; step < 30; ++step) {
      world.now += 2min;
      world.submit(random_work(dice, tenants));
      const std::vector<Eviction> evictions = world.decide().evictions;
      for (const WorkId id : world.leaving()) {
        world.has_left(id);
      }
      world.decide();
      for (const Eviction& eviction : evictions) {
        EXPECT_TRUE(world.runs(eviction.makes_way_for));
      }
      const std::size_t settled = world.evictions.size();
      world.settle();
      for (const Eviction& later : std::span(world.evictions).subspan(settled)) {
        const auto was_for_it = [&](const Eviction& eviction) {
          return eviction.makes_way_for == later.work && eviction.cause == Cause::Borrowed;
        };
        EXPECT_TRUE(std::ranges::none_of(evictions, was_for_it))
            << "it lost at once the room that it reclaimed";
      }
    }
  });
}

TEST(SchedulerProperty, AFixedSetOfWorkGoesQuiet) {
  for_each_seed([](World& world, Dice& dice) {
    add_random_nodes(world, dice, 1 + dice.below(4), {2, 4, 8});
    const int tenants = add_random_tenants(world, dice);
    for (int i = 0; i < 20; ++i) {
      world.submit(random_work(dice, tenants));
      world.wait(dice.pick<Duration>({0s, 0s, 30s, 5min}));
    }
    world.wait(6h);
    const std::size_t evictions = world.evictions.size();
    const std::size_t running = world.placed.size();
    for (int round = 0; round < 5; ++round) {
      world.wait(200h);
    }
    EXPECT_EQ(world.evictions.size(), evictions);
    EXPECT_EQ(world.placed.size(), running);
    EXPECT_FALSE(world.wants_review());
  });
}

// Tries every node, GPU and slice position for each worker in turn.
class BruteForce {
 public:
  BruteForce(std::map<NodeId, NodeLedger> ledgers, const Work& work)
      : ledgers_(std::move(ledgers)), work_(work) {}

  bool fits(int rank = 0, const std::string& rack = "") {
    if (rank == work_.workers) {
      return true;
    }
    const ResourceRequest request = rank == 0 ? work_.leader.value_or(work_.request) : work_.request;
    return std::ranges::any_of(ledgers_, [&](auto& node) {
      const std::string here = work_.where.topology.require ? node.second.node().labels.at("rack") : "";
      const Allocation basics{.cpu_reserved = request.cpu_reserved(),
                              .memory_reserved = request.memory_reserved()};
      return (rank == 0 || here == rack) &&
             fits_on(node.second, request.gpu, basics, 0, [&] { return fits(rank + 1, here); });
    });
  }

 private:
  bool fits_on(NodeLedger& ledger, const GpuRequest& request, const Allocation& so_far, std::size_t next,
               const std::function<bool()>& rest_fits) {
    if (!ledger.has_room(work_.tenant, so_far)) {
      return false;
    }
    if (std::ssize(so_far.gpus) == request.count) {
      ledger.take(work_.tenant, so_far);
      const bool all_fit = rest_fits();
      ledger.release(so_far);
      return all_fit;
    }
    for (; next < ledger.node().gpus.size(); ++next) {
      std::optional<GpuGrant> grant = grant_on(ledger.node().gpus[next], request);
      for (int start = 0; grant && start < (grant->slice ? 8 : 1); ++start) {
        Allocation more = so_far;
        more.gpus.push_back(*grant);
        if (grant->slice) {
          more.gpus.back().slice->start = start;
        }
        if (fits_on(ledger, request, more, next + 1, rest_fits)) {
          return true;
        }
      }
    }
    return false;
  }

  std::map<NodeId, NodeLedger> ledgers_;
  const Work& work_;
};

TEST(SchedulerProperty, ItFindsAPlacementWheneverBruteForceDoes) {
  std::map<bool, int> outcomes;
  for_each_seed([&](World& world, Dice& dice) {
    add_random_nodes(world, dice, 1 + dice.below(3), {1, 2, 3, 4});
    world.add_tenant({.quota = kWholeGpu * 100});
    world.add_tenant({.quota = kWholeGpu * 100});
    for (int step = 0; step < 14; ++step) {
      Work work = random_work(dice, 2);
      work.rank = {};
      const bool possible = BruteForce(world.ledgers, work).fits();
      const WorkId id = world.run(work);
      EXPECT_EQ(world.runs(id), possible) << "at step " << step;
      ++outcomes[possible];
      if (!world.runs(id)) {
        world.finish(id);
      }
      if (!world.placed.empty() && dice.one_in(4)) {
        world.finish(random_key(dice, world.placed));
      }
    }
  });
  EXPECT_GT(std::min(outcomes[true], outcomes[false]), 250);
}

}  // namespace
}  // namespace stoker::sched
