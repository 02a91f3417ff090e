#include <gmock/gmock.h>

#include "roles/agent/gpu_test_bench.h"

namespace stoker {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

class GpuGateTest : public GpuBench {
 protected:
  // Its outcome becomes an event, such as "2 on after scrub".
  void start(int replica, TenantId tenant, std::vector<GpuGrant> grants) {
    gate->admit({replica}, tenant, {.gpus = std::move(grants)},
                [this, replica](const Result<GpuGate::Pass>& pass) {
                  if (!pass) {
                    const bool lost = pass.error().code == ErrorCode::Unavailable;
                    events.push_back(
                        fmt::format("{} {}: {}", replica, lost ? "lost" : "failed", pass.error().message));
                    return;
                  }
                  events.push_back(fmt::format("{} on", replica));
                  for (const Phase& phase : pass->phases) {
                    events.back() += " after " + phase.name;
                  }
                });
  }

  void visit(TenantId tenant, std::vector<GpuGrant> grants) {
    start(kVisitor, tenant, std::move(grants));
    run_until([this] { return !events.empty(); });
    gate->leave({kVisitor});
    events.clear();
  }

  void wait_for_errand() {
    run_until([this] { return !driver->jobs.empty(); });
  }

  static constexpr int kVisitor = 99;
};

TEST_F(GpuGateTest, LetsTheSameTenantOnAtOnce) {
  visit(kAda, {whole(0)});
  start(1, kAda, {whole(0), whole(1)});
  start(2, kBob, {});
  EXPECT_THAT(events, ElementsAre("1 on", "2 on"));
}

TEST_F(GpuGateTest, ScrubsEachGpuBeforeAnotherTenant) {
  visit(kAda, {whole(0), whole(1)});
  start(1, kBob, {whole(0), whole(1)});
  EXPECT_EQ(driver->finish(), "scrub " + gpu(0));
  EXPECT_THAT(events, IsEmpty());
  EXPECT_EQ(driver->finish(), "scrub " + gpu(1));
  EXPECT_THAT(events, ElementsAre("1 on after scrub"));
}

TEST_F(GpuGateTest, OneScrubServesAllWhoWaitAndAStoppedOneIsNeverAnswered) {
  visit(kAda, {whole(0)});
  for (const int replica : {1, 2, 3}) {
    start(replica, kBob, {share(0)});
  }
  gate->leave({1});
  EXPECT_EQ(driver->finish(), "scrub " + gpu(0));
  EXPECT_THAT(events, ElementsAre("2 on after scrub", "3 on after scrub"));
}

TEST_F(GpuGateTest, RemembersATenantAcrossARestart) {
  start(1, kAda, {whole(0)});
  restart();
  start(2, kBob, {whole(0)});
  start(3, kBob, {whole(1)});
  EXPECT_EQ(driver->finish(), "scrub " + gpu(0));
  EXPECT_THAT(events, ElementsAre("1 on", "3 on", "2 on after scrub"));
}

TEST_F(GpuGateTest, TrustsNoTenantAfterItsRecordIsDamaged) {
  visit(kAda, {whole(0)});
  ASSERT_TRUE(replace_file(folder.path() / (gpu(0) + ".json"), "{"));
  restart();
  start(1, kAda, {whole(0)});
  EXPECT_EQ(driver->finish(), "scrub " + gpu(0));
}

TEST_F(GpuGateTest, ScrubsAheadOfNeedAndThenDiagnoses) {
  start(9, kAda, {whole(1)});
  events.clear();
  visit(kAda, {whole(0)});
  gate->obey({});
  wait_for_errand();
  EXPECT_EQ(driver->finish(), "scrub " + gpu(0));
  wait_for_errand();
  EXPECT_EQ(driver->finish(), "diagnose " + gpu(0));
  start(1, kBob, {whole(0)});
  EXPECT_THAT(events, ElementsAre("1 on"));
}

TEST_F(GpuGateTest, TheSameTenantCancelsAScrubWhichThenDoesNotCount) {
  start(9, kAda, {whole(1)});
  events.clear();
  visit(kAda, {whole(0)});
  gate->obey({});
  wait_for_errand();
  start(1, kAda, {whole(0)});
  EXPECT_THAT(events, IsEmpty());
  EXPECT_EQ(driver->finish(), "cancelled scrub " + gpu(0));
  EXPECT_THAT(events, ElementsAre("1 on after handover"));
  EXPECT_EQ(gate->custody_of(gpu(0))->last_scrub(), std::nullopt);
}

TEST_F(GpuGateTest, AStartCancelsADiagnosticWithoutBlame) {
  gate->hold({9}, kAda, {.gpus = {whole(1)}});
  gate->obey({});
  wait_for_errand();
  start(1, kAda, {whole(0)});
  EXPECT_EQ(driver->finish(), "cancelled diagnose " + gpu(0));
  EXPECT_THAT(events, ElementsAre("1 on after handover"));
}

TEST_F(GpuGateTest, WhatANeighbourLeavesDuringAScrubIsScrubbedToo) {
  start(1, kAda, {share(0)});
  start(2, kAda, {share(0)});
  gate->leave({1});
  start(3, kBob, {share(0)});
  gate->leave({2});
  EXPECT_EQ(driver->finish(), "scrub " + gpu(0));
  EXPECT_THAT(events, ElementsAre("1 on", "2 on"));
  EXPECT_EQ(driver->finish(), "scrub " + gpu(0));
  EXPECT_EQ(events.back(), "3 on after scrub");
}

TEST_F(GpuGateTest, ASliceIsScrubbedOnlyWhereAnotherTenantWas) {
  visit(kAda, {slice("2g.20gb", 0, 2)});
  start(1, kBob, {slice("1g.10gb", 2, 1)});
  start(2, kBob, {slice("1g.10gb", 1, 1)});
  wait_for_errand();
  EXPECT_THAT(driver->finish(), StartsWith("scrub MIG-"));
  EXPECT_THAT(events, ElementsAre("1 on after mig", "2 on after mig after scrub"));
  start(3, kBob, {slice("1g.10gb", 0, 1)});
  wait_for_errand();
}

TEST_F(GpuGateTest, AScrubThatKeepsFailingIsReportedBeforeTheStartIsLost) {
  visit(kAda, {whole(0)});
  start(1, kBob, {whole(0)});
  driver->finish(fail(ErrorCode::Unavailable, "no CUDA"));
  driver->finish(fail(ErrorCode::Unavailable, "no CUDA"));
  EXPECT_THAT(events, ElementsAre(AllOf(StartsWith("fault"), HasSubstr("no CUDA")), StartsWith("1 lost")));
}

TEST_F(GpuGateTest, AScrubWithNoRoomBesideANeighbourFailsOnlyTheStart) {
  visit(kAda, {share(0)});
  start(1, kAda, {share(0)});
  start(2, kBob, {share(0)});
  driver->finish(fail(ErrorCode::Unavailable, "out of memory"));
  driver->finish(fail(ErrorCode::Unavailable, "out of memory"));
  EXPECT_THAT(events, ElementsAre("1 on", StartsWith("2 failed")));
}

TEST_F(GpuGateTest, AGpuThatAnotherProgramKeepsBusyIsNotBlamed) {
  visit(kAda, {whole(0)});
  start(1, kBob, {whole(0)});
  driver->finish(fail(ErrorCode::Conflict, "out of memory"));
  driver->finish(fail(ErrorCode::Conflict, "out of memory"));
  start(2, kBob, {whole(0)});
  driver->finish();
  EXPECT_THAT(events, ElementsAre(StartsWith("1 failed"), "2 on after scrub"));
}

TEST_F(GpuGateTest, AScrubThatIsLateOnceIsTriedAgain) {
  visit(kAda, {whole(0)});
  start(1, kBob, {whole(0)});
  driver->finish(fail(ErrorCode::Timeout, "no answer"));
  driver->finish();
  EXPECT_THAT(events, ElementsAre("1 on after scrub"));
}

TEST_F(GpuGateTest, OnlyTheSecondLateDiagnosticIsAFault) {
  gate->hold({9}, kAda, {.gpus = {whole(1)}});
  gate->obey({});
  wait_for_errand();
  driver->finish(fail(ErrorCode::Timeout, "no answer"));
  EXPECT_THAT(events, IsEmpty());
  wait_for_errand();
  driver->finish(fail(ErrorCode::Timeout, "no answer"));
  EXPECT_THAT(events, ElementsAre(StartsWith("fault: it failed its diagnostic twice")));
}

TEST_F(GpuGateTest, NobodyComesOnBesideAScrubThatCannotBeEnded) {
  gate->hold({9}, kAda, {.gpus = {whole(1)}});
  visit(kAda, {whole(0)});
  gate->obey({});
  wait_for_errand();
  EXPECT_EQ(driver->finish(fail(ErrorCode::Internal, "its process is stuck")), "scrub " + gpu(0));
  start(1, kAda, {whole(0)});
  EXPECT_THAT(events, ElementsAre(StartsWith("fault"), StartsWith("1 lost")));
}

TEST_F(GpuGateTest, ScrubsAheadOfNeedOnceAStrangerHasGone) {
  gate->hold({9}, kAda, {.gpus = {whole(1)}});
  visit(kAda, {whole(0)});
  gate->custody_of(gpu(0))->set_has_strangers(true);
  gate->obey({});
  wait_for_errand();
  EXPECT_EQ(driver->finish(), "diagnose " + gpu(0));
  bool rested = false;
  Timer later(loop);
  later.after({}, [&] { rested = true; });
  run_until([&] { return rested; });
  EXPECT_THAT(driver->jobs, IsEmpty());

  gate->custody_of(gpu(0))->set_has_strangers(false);

  wait_for_errand();
  EXPECT_EQ(driver->finish(), "scrub " + gpu(0));
}

TEST_F(GpuGateTest, AFaultLastsUntilTheServerHasItAndAReleaseUntilADiagnosticPasses) {
  health->raise(gpu(0), "it broke", "Mend it");
  restart();
  EXPECT_EQ(health->faults().size(), 1);
  gate->obey({});
  start(1, kAda, {whole(0)});
  gate->obey({{gpu(0)}});
  EXPECT_THAT(health->faults(), IsEmpty());
  start(2, kAda, {whole(0)});
  EXPECT_THAT(events, ElementsAre(StartsWith("fault"), StartsWith("1 lost"), StartsWith("2 lost")));
  events.clear();

  restart();
  gate->obey({});
  start(3, kAda, {whole(0)});
  EXPECT_EQ(driver->finish(fail(ErrorCode::Internal, "a wrong sum")), "diagnose " + gpu(0));
  gate->obey({{gpu(0)}});
  gate->obey({});
  start(4, kAda, {whole(0)});
  driver->finish();
  EXPECT_THAT(events, ElementsAre(HasSubstr("a wrong sum"), StartsWith("3 lost"), "4 on after diagnostic"));
}

TEST_F(GpuGateTest, BlamesAGpuThatHasGoneButNotOneThatWasLeftOut) {
  health->take_roll("", {gpu(0), gpu(1)});
  restart();
  health->take_roll("0", {gpu(0)});
  EXPECT_THAT(events, IsEmpty());
  restart();
  health->take_roll("0", {gpu(1)});
  EXPECT_THAT(events, ElementsAre(AllOf(HasSubstr("missing"), HasSubstr(gpu(0)))));
}

}  // namespace
}  // namespace stoker
