#include "core/sched/test_world.h"

// What a scenario file cannot say: evictions that take time, long histories, and explanations.
namespace stoker::sched {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

class Scheduling : public testing::Test, public World {
 protected:
  static Work job(TenantId tenant, int gpus, int priority = kJobPriority) {
    return {.tenant = tenant, .request = whole(gpus), .rank = {.priority = priority}, .restarts = true};
  }

  // With as many jobs again that run on, on a node of their own.
  void make_turnover_brisk(TenantId tenant) {
    const TenantId bystander = add_tenant({.quota = kWholeGpu * 64});
    add_node(64, plain_gpu(), {{"for", "bystander"}});
    for (int i = 0; i < 64; ++i) {
      Work work = job(bystander, 1);
      work.where.node_labels = {{"for", "bystander"}};
      run(work);
      finish(run(job(tenant, 1)));
    }
  }

  Explanation why(WorkId id) const { return scheduler.explain(id, now); }
  static auto only(WorkId id) { return ElementsAre(Field(&Eviction::work, id)); }
};

TEST_F(Scheduling, AFewSmallSharesGoOnOneGpuWhateverTheirSizes) {
  add_node(2);
  const TenantId ada = add_tenant();
  for (const int size : {300, 500, 150}) {
    EXPECT_EQ(first_worker(run({.tenant = ada, .request = share(size)})).allocation.gpus.at(0).index, 0);
  }
}

TEST_F(Scheduling, FreeRoomIsTakenBeforeRoomThatIsBeingLeft) {
  add_node(1);
  const NodeId other = add_node(8);
  const TenantId ada = add_tenant();
  scheduler.leaving(run(job(ada, 1)));
  EXPECT_EQ(first_worker(run(job(ada, 1))).node, other);
}

TEST_F(Scheduling, HeldWorkStartsElsewhereIfItsVictimIsSlowToLeave) {
  add_node(2);
  const TenantId ada = add_tenant();
  const WorkId slow = run(job(ada, 1, 1));
  const WorkId other = run(job(ada, 1, 99));
  wait(1h);
  const WorkId urgent = submit(job(ada, 1));
  EXPECT_THAT(decide().evictions, only(slow));
  EXPECT_THAT(why(urgent).summary, HasSubstr("stopping to make room"));
  finish(other);
  decide();
  EXPECT_TRUE(runs(urgent));
}

TEST_F(Scheduling, AtItsLimitATenantEvictsItsOwnAndWaitsUntilThatHasGone) {
  add_node(8);
  const TenantId ada = add_tenant({.limit = kWholeGpu});
  const WorkId low = run(job(ada, 1, 1));
  wait(1h);
  const WorkId urgent = submit(job(ada, 1));
  EXPECT_THAT(decide().evictions, only(low));
  decide();
  EXPECT_FALSE(runs(urgent));
  has_left(low);
  decide();
  EXPECT_TRUE(runs(urgent));
}

TEST_F(Scheduling, UrgentWorkTakesBothItsTenantsOwnGpusAndThoseThatItLent) {
  add_node(8);
  const TenantId owner = add_tenant({.quota = kWholeGpu * 8});
  run(job(owner, 4, 1));
  run(job(add_tenant(), 4));
  wait(1h);
  EXPECT_TRUE(runs(run(job(owner, 8))));
}

TEST_F(Scheduling, OneLargeVictimGoesRatherThanMoreGpusInSeveral) {
  add_node(7);
  const TenantId ada = add_tenant();
  run(job(ada, 2, 1));
  run(job(ada, 2, 1));
  const WorkId three = run(job(ada, 3, 1));
  wait(1h);
  run(job(ada, 3));
  EXPECT_THAT(evictions, only(three));
}

TEST_F(Scheduling, WithBriskTurnoverAQuotaWaitsAMomentForAYoungVictim) {
  add_node(3);
  const TenantId heavy = add_tenant();
  const TenantId light = add_tenant();
  const TenantId owner = add_tenant({.quota = kWholeGpu});
  make_turnover_brisk(heavy);
  run(job(heavy, 1));
  run(job(heavy, 1));
  wait(10h);
  const WorkId young = run(job(light, 1));
  const WorkId claim = run(job(owner, 1));
  EXPECT_EQ(why(claim).expected_start, now + 1min);
  wait(1min);
  EXPECT_THAT(evictions, only(young));
  EXPECT_TRUE(runs(claim));
}

TEST_F(Scheduling, WithBriskTurnoverAFairShareSparesOldWorkButNotForEver) {
  add_node(2);
  const TenantId first = add_tenant();
  const TenantId second = add_tenant();
  make_turnover_brisk(first);
  run(job(first, 1));
  run(job(first, 1));
  wait(10h);
  const WorkId claim = run(job(second, 1));
  EXPECT_THAT(evictions, IsEmpty());
  wait(14h);
  EXPECT_TRUE(runs(claim));
}

TEST_F(Scheduling, AnEndpointsStartTriesNoBlockedWorkAgain) {
  add_node(2);
  const TenantId ada = add_tenant();
  run(job(ada, 1));
  for (int i = 0; i < 1000; ++i) {
    Work unlike_the_others = job(ada, 2);
    unlike_the_others.request.memory = mebibytes(1 + i);
    submit(unlike_the_others);
  }
  EXPECT_EQ(decide().review_at, now) << "trying them all takes several rounds";
  settle();
  const WorkId replica = submit(job(ada, 1, kEndpointPriority));
  EXPECT_EQ(decide().review_at, std::nullopt);
  EXPECT_TRUE(runs(replica));
}

TEST_F(Scheduling, ABorrowingGangWithALostNodeStillGivesBackItsOtherNodes) {
  const NodeId lost = add_node(2);
  add_node(2);
  const TenantId owner = add_tenant({.quota = kWholeGpu * 2});
  const WorkId gang = run({.tenant = add_tenant(), .request = whole(2), .workers = 2});
  wait(1h);
  set_up(lost, false);
  const WorkId claim = submit(job(owner, 1));
  EXPECT_THAT(decide().evictions, only(gang));
  ASSERT_EQ(first_worker(gang).node, lost);
  scheduler.worker_gone(gang, 1);
  EXPECT_THAT(scheduler.decide(now).starts, ElementsAre(Field(&Start::work, claim)));
}

TEST_F(Scheduling, AGpuThatItsNodeLostAndRegainedIsStillHeld) {
  const NodeId node = add_node(1);
  const TenantId ada = add_tenant();
  run(job(ada, 1));
  Node without_it = ledgers.at(node).node();
  without_it.gpus.clear();
  scheduler.set_node(without_it, true);
  set_up(node, true);
  EXPECT_FALSE(runs(run(job(ada, 1))));
}

TEST_F(Scheduling, WhyNamesTheBestRackEachKindOfNodeTheHoldersAndTheStart) {
  const Gpu h100 = plain_gpu("H100-80GB", gibibytes(80));
  add_node(8, h100, {{"rack", "b"}});
  add_node(8, h100, {{"rack", "b"}});
  add_node(4, plain_gpu(), {{"rack", "a"}});
  const TenantId ada = add_tenant();
  const ResourceRequest four{.gpu = {.count = 4, .models = {"H100"}}};
  run({.tenant = ada, .name = "prepare", .request = four, .time_limit = 2h});
  const Explanation explanation = why(run({.tenant = ada,
                                           .request = {.gpu = {.count = 8, .models = {"H100"}}},
                                           .workers = 2,
                                           .where = {.topology = {.require = "rack"}}}));
  EXPECT_THAT(explanation.summary,
              HasSubstr("2 workers of 8 H100 GPUs each in one rack; rack b has 12 GPUs free"));
  EXPECT_THAT(explanation.nodes,
              testing::UnorderedElementsAre(HasSubstr("room on 4 of 8 GPUs"),
                                            HasSubstr("room for 1 of its workers"), HasSubstr("not H100")));
  EXPECT_THAT(explanation.holders, ElementsAre(Field(&Holding::name, "prepare")));
  EXPECT_EQ(explanation.expected_start, now + 2h);
}

TEST_F(Scheduling, WhyNamesTheLimitAndHowToRaiseIt) {
  add_node(8);
  const TenantId ada = add_tenant({.model_limits = {{"L4", kWholeGpu * 3}}});
  run(job(ada, 2));
  const Explanation explanation = why(run(job(ada, 2)));
  EXPECT_THAT(explanation.summary, HasSubstr("L4 limit leaves 1 of 3 GPUs"));
  EXPECT_THAT(explanation.summary, HasSubstr("stoker tenant set t1 --limit L4=N"));
}

}  // namespace
}  // namespace stoker::sched
