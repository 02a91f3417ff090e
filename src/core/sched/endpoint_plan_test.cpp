#include "core/sched/endpoint_plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "core/sched/fit.h"

namespace stoker::sched {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr TenantId kAda{1};
constexpr TenantId kBob{2};
constexpr NodeId kNode{1};

Cluster cluster_with(int gpus, Bytes memory = gibibytes(80), const std::string& model = "A100-80GB") {
  Node node{kNode, "n1", kOneCpu * 64, gibibytes(512)};
  for (int i = 0; i < gpus; ++i) {
    node.gpus.push_back({i, fmt::format("GPU-{}", i), model, memory});
  }
  Cluster cluster;
  cluster.emplace(kNode, node).first->second.schedulable = true;
  return cluster;
}

ResourceRequest whole(int count) {
  return {.gpu = {.count = count}};
}

ResourceRequest share(std::int64_t thousandths) {
  return {.gpu = {.count = 1, .fraction = MilliGpu{thousandths}}};
}

// Places one replica for real.
Holder run(Cluster& cluster, std::int64_t id, TenantId tenant, const ResourceRequest& request) {
  const Plan plan = make_plan(cluster, {{{RevisionId{id}, tenant, request}}});
  const Allocation& allocation = plan.placements.at(0).allocation;
  cluster.at(kNode).take(tenant, allocation);
  return {ReplicaId{id}, tenant, kNode, allocation};
}

TEST(Plan, SharesFillOneGpuBeforeTheNext) {
  Cluster cluster = cluster_with(2);
  EXPECT_EQ(run(cluster, 1, kAda, share(500)).allocation.gpus[0].index, 0);
  EXPECT_EQ(run(cluster, 2, kAda, share(500)).allocation.gpus[0].index, 0);
  EXPECT_EQ(run(cluster, 3, kAda, share(1)).allocation.gpus[0].index, 1);
}

TEST(Plan, TenantsDoNotShareAGpu) {
  Cluster cluster = cluster_with(2);
  run(cluster, 1, kAda, share(100));
  EXPECT_EQ(run(cluster, 2, kBob, share(100)).allocation.gpus[0].index, 1);
}

TEST(Plan, MemorySharesStopAtTheGpusSize) {
  const ResourceRequest request{.gpu = {.count = 1, .memory = mebibytes(2000)}};
  const Plan plan = make_plan(cluster_with(1, mebibytes(46'068)), {{{RevisionId{1}, kAda, request, 24}}});
  EXPECT_EQ(plan.placements.size(), 23);
  EXPECT_THAT(plan.waits.at(0).reason, HasSubstr("node n1 has room on 0 of its 1 GPUs"));
}

TEST(Plan, TheDefaultCapIsTheGpusPartOfTheNode) {
  Cluster cluster = cluster_with(8);
  const Allocation two = run(cluster, 1, kAda, whole(2)).allocation;
  EXPECT_EQ(two.cpu_cap, kOneCpu * 16);
  EXPECT_EQ(two.memory_cap, gibibytes(128));
  EXPECT_EQ(two.cpu_reserved, kDefaultCpuReserved);
  EXPECT_EQ(run(cluster, 2, kAda, {}).allocation.memory_cap, gibibytes(4));
  EXPECT_EQ(run(cluster, 3, kAda, {.memory = mebibytes(100)}).allocation.memory_cap, mebibytes(100));
}

TEST(Plan, StopsOnlyTheIdleReplicasThatAreInTheWay) {
  Cluster cluster = cluster_with(2);
  const Holder no_gpu = run(cluster, 1, kAda, {});
  const Holder older = run(cluster, 2, kAda, whole(1));
  const Holder newer = run(cluster, 3, kAda, whole(1));
  const Plan plan = make_plan(cluster, {{{RevisionId{9}, kBob, whole(1)}}, {}, {no_gpu, older, newer}});
  EXPECT_THAT(plan.stops, ElementsAre(older.replica));
  EXPECT_THAT(plan.placements, IsEmpty());
}

TEST(Plan, StopsNothingIfThatWouldNotHelp) {
  Cluster cluster = cluster_with(2);
  run(cluster, 1, kAda, whole(1));
  const Holder idle = run(cluster, 2, kAda, whole(1));
  EXPECT_THAT(make_plan(cluster, {{{RevisionId{9}, kAda, whole(2)}}, {}, {idle}}).stops, IsEmpty());
}

TEST(Plan, RoomThatIsComingIsKeptForTheFirstInLine) {
  Cluster cluster = cluster_with(2);
  const Holder leaving = run(cluster, 1, kAda, whole(1));
  const Plan plan =
      make_plan(cluster, {{{RevisionId{8}, kAda, whole(2)}, {RevisionId{9}, kAda, whole(1)}}, {leaving}});
  EXPECT_THAT(plan.placements, IsEmpty());
  EXPECT_THAT(plan.waits.at(0).reason, HasSubstr("stopping to make room"));
}

TEST(Fit, ARequestThatCanNeverFitSaysWhatThereIs) {
  const Cluster cluster = cluster_with(2, gibibytes(48), "L40S");
  EXPECT_TRUE(check_satisfiable(cluster, {.gpu = {.count = 2, .models = {"l40s"}}}));
  EXPECT_FALSE(check_satisfiable(cluster, {.gpu = {.count = 1, .models = {"L4"}}}));
  EXPECT_FALSE(check_satisfiable(cluster, {.gpu = {.count = 1, .min_memory = gibibytes(49)}}));
  EXPECT_FALSE(check_satisfiable(cluster, {.memory = gibibytes(513)}));
  const Result<> three = check_satisfiable(cluster, whole(3));
  ASSERT_FALSE(three);
  EXPECT_EQ(three.error().code, ErrorCode::Unsatisfiable);
  EXPECT_THAT(three.error().message, testing::AllOf(HasSubstr("3 GPUs"), HasSubstr("2 L40S")));
}

TEST(Plan, NeverOvercommits) {
  EXPECT_TRUE(rc::check([] {
    Question question;
    std::map<RevisionId, TenantId> tenants;
    for (std::int64_t id = *rc::gen::inRange(1, 20); id > 0; --id) {
      const ResourceRequest request =
          *rc::gen::arbitrary<bool>() ? whole(*rc::gen::inRange(1, 4)) : share(*rc::gen::inRange(1, 1000));
      tenants[{id}] = *rc::gen::element(kAda, kBob);
      question.demands.push_back({{id}, tenants[{id}], request, *rc::gen::inRange(1, 4)});
    }
    std::map<int, std::vector<std::pair<TenantId, GpuGrant>>> holders;
    for (const Placement& placement : make_plan(cluster_with(4), question).placements) {
      for (const GpuGrant& grant : placement.allocation.gpus) {
        holders[grant.index].emplace_back(tenants[placement.revision], grant);
      }
    }
    RC_ASSERT(!holders.empty());
    for (const auto& [index, grants] : holders) {
      Bytes memory;
      for (const auto& [tenant, grant] : grants) {
        memory += grant.memory;
        RC_ASSERT(tenant.value == grants[0].first.value);
      }
      RC_ASSERT(memory.value <= gibibytes(80).value);
    }
  }));
}

}  // namespace
}  // namespace stoker::sched
