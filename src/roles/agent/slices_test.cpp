#include "roles/agent/slices.h"

#include <gmock/gmock.h>

#include "platform/gpu/test_machine.h"

namespace stoker {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Slice small(int start) {
  return {"1g.10gb", start, 1};
}

Slice half(int start) {
  return {"3g.40gb", start, 4};
}

class SlicesTest : public GpuMachineTest {
 protected:
  void start(const std::string& description) {
    open(description);
    restart();
  }

  void restart() {
    told = inventory.gpus[0].gpu;
    slices.emplace(loop, *driver, inventory, [this](const NodeGpu& changed) { told = changed.gpu; }, limits);
  }

  Allocation allocation(const std::optional<Slice>& slice) const {
    return {.gpus = {{.uuid = uuid(0), .whole = !slice, .slice = slice}}};
  }

  Result<std::vector<CutSlice>> prepare(ReplicaId replica, const std::optional<Slice>& slice) {
    return wait_for<std::vector<CutSlice>>(
        loop, [&](auto done) { slices->prepare(replica, allocation(slice), std::move(done)); });
  }

  MigProfile offered(const std::string& name) const {
    return *std::ranges::find(told.mig_profiles, name, &MigProfile::name);
  }

  IdSource ids{1};
  ReplicaId first = ids.next<ReplicaId>();
  ReplicaId second = ids.next<ReplicaId>();
  ReplicaId third = ids.next<ReplicaId>();
  SliceLimits limits{.retry = 1ms, .tries = 2};
  Gpu told;
  std::optional<Slices> slices;
};

TEST_F(SlicesTest, ReusesAFreeSliceAndDestroysOnlyThoseInTheWay) {
  start("mig=[0]");
  const std::string made = prepare(first, small(0)).value().at(0).uuid;
  ASSERT_TRUE(prepare(second, small(2)));
  ASSERT_TRUE(prepare(third, small(5)));
  for (const ReplicaId replica : {first, second, third}) {
    slices->release(replica);
  }

  EXPECT_EQ(prepare(first, small(0)).value().at(0).uuid, made);
  EXPECT_EQ(ask("calls('nvmlGpuInstanceDestroy')"), "0");
  slices->release(first);
  ASSERT_TRUE(prepare(second, half(0)));
  EXPECT_THAT(slices_on(0), ElementsAre("3g.40gb@0", "1g.10gb@5"));
}

TEST_F(SlicesTest, AFreeSliceGivesUpItsMediaEngines) {
  start("mig=[0]");
  ASSERT_TRUE(prepare(first, Slice{"1g.10gb+me", 0, 1}));
  slices->release(first);

  ASSERT_TRUE(prepare(second, Slice{"1g.10gb+me", 3, 1}));

  EXPECT_THAT(slices_on(0), ElementsAre("1g.10gb+me@3"));
}

TEST_F(SlicesTest, AReplicaThatIsReleasedWhileItWaitsHoldsNothing) {
  start("mig=[0]");
  ask("hang('nvmlDeviceCreateGpuInstanceWithPlacement')");
  slices->prepare(first, allocation(small(0)),
                  [](const auto& /*slices*/) { ADD_FAILURE() << "it was released"; });
  wait_until([&] { return ask("hanging('nvmlDeviceCreateGpuInstanceWithPlacement')") == "1"; });

  slices->release(first);
  ask("heal('nvmlDeviceCreateGpuInstanceWithPlacement')");

  ASSERT_TRUE(prepare(second, half(0)));
  EXPECT_THAT(slices_on(0), ElementsAre("3g.40gb@0"));
}

TEST_F(SlicesTest, AfterARestartItKeepsWhatIsHeldOrInUseAndClearsTheRest) {
  start("mig=[0]");
  ASSERT_TRUE(prepare(first, small(0)));
  ASSERT_TRUE(prepare(second, small(1)));
  occupy(0, prepare(third, half(4)).value().at(0).uuid);
  limits.review = 10ms;
  limits.unused = {};

  restart();
  slices->hold(first, allocation(small(0)));

  wait_until([&] { return slices_on(0).size() < 3; });
  EXPECT_THAT(failure_of(prepare(second, half(0))), HasSubstr("another replica uses the 1g.10gb slice at 0"));
  EXPECT_THAT(slices_on(0), ElementsAre("1g.10gb@0", "3g.40gb@4"));
  vacate(0);
  wait_until([&] { return slices_on(0) == std::vector<std::string>{"1g.10gb@0"}; });
}

TEST_F(SlicesTest, APlaceThatAStrangerUsesIsWithdrawnFromTheScheduler) {
  start("mig=[0]");
  occupy(0, prepare(first, half(4)).value().at(0).uuid);
  slices->release(first);

  EXPECT_THAT(failure_of(prepare(second, half(4))), HasSubstr("which is not Stoker's"));
  EXPECT_FALSE(prepare(second, Slice{"7g.80gb", 0, 8}));

  EXPECT_THAT(offered("3g.40gb").starts, ElementsAre(0));
  EXPECT_EQ(offered("7g.80gb").max_instances, 0);
  EXPECT_THAT(slices_on(0), ElementsAre("3g.40gb@4"));
}

TEST_F(SlicesTest, TheModeChangesOnlyIfAllowedAndDrained) {
  start("");
  EXPECT_THAT(failure_of(prepare(first, small(0))), HasSubstr("--change-mig-mode"));
  EXPECT_THAT(told.mig_mode_stuck, IsEmpty());

  slices->allow_mode_changes(true);
  ASSERT_TRUE(prepare(first, small(0)));
  EXPECT_EQ(told.mig_mode, MigMode::On);
  slices->release(first);
  ASSERT_TRUE(prepare(second, std::nullopt));
  EXPECT_EQ(told.mig_mode, MigMode::Off);

  EXPECT_THAT(failure_of(prepare(third, small(0))), HasSubstr(second.text() + " still uses it"));
  EXPECT_EQ(ask("mig_mode(0)"), "false");
}

TEST_F(SlicesTest, AModeThatIsStuckIsTriedAgainLater) {
  limits.review = 10ms;
  limits.shunned = 100ms;
  start("memory_mib=256");
  slices->allow_mode_changes(true);
  occupy(0, uuid(0));

  EXPECT_THAT(failure_of(prepare(first, small(0))), HasSubstr("cannot turn on MIG for GPU 0: process"));
  EXPECT_THAT(told.mig_mode_stuck, HasSubstr("end that process"));

  vacate(0);
  wait_until([&] { return told.mig_mode_stuck.empty(); });
  EXPECT_TRUE(prepare(first, small(0)));
}

TEST_F(SlicesTest, NoticesAModeThatSomeoneElseChanged) {
  limits.review = 10ms;
  open("");
  ASSERT_TRUE(
      wait_for<NodeGpu>(loop, [&](auto done) { driver->set_mig_mode(uuid(0), true, std::move(done)); }));

  restart();

  wait_until([&] { return told.mig_mode == MigMode::On; });
}

}  // namespace
}  // namespace stoker
