#include "core/route/dispatcher.h"

#include <gtest/gtest.h>

namespace stoker::route {
namespace {

using enum Admission::Verdict;

constexpr Time kStart = Time(1000s);
constexpr ReplicaId kOld{1};
constexpr ReplicaId kYoung{2};

class DispatcherTest : public testing::Test {
 protected:
  void set_targets(std::vector<RouteTarget> targets) {
    route.targets = std::move(targets);
    dispatcher.set_route(route, kStart);
  }

  Grant admit() { return dispatcher.admit(kStart).grant; }

  Route route{.policy = {.max_queue = 2}};
  Dispatcher dispatcher;
};

TEST_F(DispatcherTest, FillsTheOldestReplicaThenTheNextThenTheQueue) {
  set_targets({{.replica = kOld, .concurrency = 2}, {kYoung}});
  EXPECT_EQ(admit().replica, kOld);
  EXPECT_EQ(admit().replica, kOld);
  EXPECT_EQ(admit().replica, kYoung);
  EXPECT_EQ(dispatcher.admit(kStart).verdict, Queued);
  EXPECT_EQ(dispatcher.admit(kStart).verdict, Queued);
  EXPECT_EQ(dispatcher.admit(kStart).verdict, QueueFull);
}

TEST_F(DispatcherTest, OnlyACallThatCameBeforeAReplicaWaitedForItsStart) {
  set_targets({});
  const CallNumber early = admit().call;
  set_targets({{kOld}});
  EXPECT_EQ(dispatcher.next_grant(kStart), (Grant{early, kOld, true}));
  const CallNumber late = admit().call;
  dispatcher.leave(early, kStart);
  EXPECT_EQ(dispatcher.next_grant(kStart), (Grant{late, kOld, false}));
}

TEST_F(DispatcherTest, ARefusalHoldsOnlyWhileNoReplicaServes) {
  route.refusal = Refusal{"crash_loop"};
  set_targets({{kOld}});
  admit();
  const CallNumber waiting = admit().call;
  EXPECT_TRUE(dispatcher.take_refused().empty());
  set_targets({{.replica = kOld, .draining = true}});
  EXPECT_EQ(dispatcher.take_refused(), std::vector{waiting});
  EXPECT_EQ(dispatcher.admit(kStart).verdict, Refused);
}

TEST_F(DispatcherTest, AFailedDialKeepsItsPlaceAndBacksOff) {
  set_targets({{kOld}});
  const CallNumber first = admit().call;
  admit();
  Time now = kStart;
  for (const Duration pause : {Dispatcher::kFirstDialPause, 2 * Dispatcher::kFirstDialPause}) {
    dispatcher.put_back(first, now);
    EXPECT_FALSE(dispatcher.next_grant(now));
    EXPECT_EQ(dispatcher.next_retry(), now + pause);
    now += pause;
    EXPECT_EQ(dispatcher.next_grant(now).value().call, first);
  }
  dispatcher.put_back(first, now);
  set_targets({{kOld}, {kYoung}});
  EXPECT_EQ(dispatcher.next_grant(now), (Grant{first, kOld, false}));
}

TEST_F(DispatcherTest, ASuspensionOutlastsAChangeOfRoute) {
  set_targets({{kOld}});
  dispatcher.suspend(kOld, kStart + 1s);
  set_targets({{kOld}, {kYoung}});
  EXPECT_EQ(admit().replica, kYoung);
  EXPECT_EQ(dispatcher.admit(kStart + 1s).grant.replica, kOld);
}

TEST_F(DispatcherTest, AReplicaThatMayStillBeBusyComesLast) {
  set_targets({{kOld}, {kYoung}});
  dispatcher.abandoned(kOld);
  EXPECT_EQ(admit().replica, kYoung);
  EXPECT_EQ(admit().replica, kOld);
}

TEST_F(DispatcherTest, RoutineChangesAreReportedAtMostOnceAnInterval) {
  set_targets({{kOld}});
  EXPECT_EQ(dispatcher.report_due(), Time::min());
  dispatcher.take_report(kStart);
  EXPECT_FALSE(dispatcher.report_due());

  const CallNumber call = admit().call;
  dispatcher.answered(kOld);
  dispatcher.leave(call, kStart + 1ms);
  EXPECT_EQ(dispatcher.report_due(), kStart + Dispatcher::kReportInterval);
  const TargetLoad load = dispatcher.take_report(kStart + 1s).targets.at(0);
  EXPECT_EQ(load.answered, 1);
  EXPECT_EQ(load.idle_since, kStart + 1ms);
  set_targets({{kOld}});
  EXPECT_FALSE(dispatcher.report_due());
}

TEST_F(DispatcherTest, ALongerOrEmptiedQueueAndADrainedReplicaAreUrgent) {
  set_targets({{kOld}, {kYoung}});
  const CallNumber call = admit().call;
  dispatcher.take_report(kStart);

  set_targets({{.replica = kOld, .draining = true}, {.replica = kYoung, .draining = true}});
  EXPECT_EQ(dispatcher.report_due(), Time::min());
  const Load load = dispatcher.take_report(kStart);
  EXPECT_FALSE(load.targets.at(0).drained);
  EXPECT_TRUE(load.targets.at(1).drained);

  dispatcher.leave(call, kStart);
  EXPECT_EQ(dispatcher.report_due(), Time::min());
  EXPECT_TRUE(dispatcher.take_report(kStart).targets.at(0).drained);

  const CallNumber waiting = admit().call;
  EXPECT_EQ(dispatcher.report_due(), Time::min());
  dispatcher.take_report(kStart);

  dispatcher.leave(waiting, kStart);
  EXPECT_EQ(dispatcher.report_due(), Time::min());
}

}  // namespace
}  // namespace stoker::route
