#include "core/control/applier.h"
#include "core/control/test_rig.h"

namespace stoker::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Endpoints : public Story<1> {
 protected:
  Route route(const std::string& name) { return endpoint(name).route.value_or(Route{}); }
  std::string refusal(const std::string& name) { return route(name).refusal.value_or(Refusal{}).code; }
};

TEST_F(Endpoints, AnEndpointIsProvedGoesToZeroAndStartsOnArrival) {
  const ReplicaId first = serve(endpoint_spec("a"));
  load("a", 0, {{first, 0, now}});
  wait(scale::kAutoKeepWarm);
  EXPECT_TRUE(route("a").targets.at(0).draining);
  load("a", 0, {{.replica = first, .drained = true}});
  EXPECT_THAT(stopped, ElementsAre(first));
  end(first, ExitKind::Stopped);
  EXPECT_THAT(route("a").targets, IsEmpty());

  load("a", 1);
  load("a", 1);
  EXPECT_EQ(started.size(), 2);
}

TEST_F(Endpoints, ACallThatSlipsInBeforeTheDrainIsNotCutOff) {
  const ReplicaId replica = serve(endpoint_spec("a"));
  load("a", 0, {{replica, 0, now}});
  wait(scale::kAutoKeepWarm);
  load("a", 0, {{replica, 1}});
  wait(1h);
  EXPECT_THAT(stopped, IsEmpty());
}

TEST_F(Endpoints, UnchangedInputMakesNoRevision) {
  serve(endpoint_spec("a"));
  EXPECT_FALSE(deploy(endpoint_spec("a")).changed);
  EXPECT_EQ(deploy(endpoint_spec("a", 0, "2")).revision, 2);
  EXPECT_FALSE(deploy(endpoint_spec("a", 0, "2")).changed);
  EXPECT_EQ(started.size(), 2);
}

TEST_F(Endpoints, ARevisionThatFailsLeavesTheOldOneServing) {
  const ReplicaId old = serve(endpoint_spec("a"));
  deploy(endpoint_spec("a", 0, "2"));
  end(started.back(), ExitKind::StartFailed);
  EXPECT_EQ(endpoint("a").latest_revision().failure, "boom");
  EXPECT_EQ(route("a").targets.at(0).replica, old);
  EXPECT_FALSE(route("a").targets.at(0).draining);
  EXPECT_EQ(refusal("a"), "");
}

TEST_F(Endpoints, AnEndpointThatNeverStartedRefusesCallsAndStartsNothing) {
  deploy(endpoint_spec("a"));
  end(started.back(), ExitKind::StartFailed);
  load("a", 5);
  EXPECT_EQ(refusal("a"), "start_failed");
  EXPECT_EQ(started.size(), 1);
}

TEST_F(Endpoints, AGpuIsGivenOutOnlyOnceItsLastHolderIsGone) {
  const ReplicaId idle = serve(endpoint_spec("a", 1));
  load("a", 0, {{idle, 0, now}});
  deploy(endpoint_spec("b", 1));
  load("a", 0, {{.replica = idle, .drained = true}});
  EXPECT_THAT(stopped, ElementsAre(idle));
  EXPECT_EQ(started.size(), 1);
  end(idle, ExitKind::Stopped);
  EXPECT_EQ(started.size(), 2);
}

TEST_F(Endpoints, ADeployEndsWhenItsOwnOldReplicaHoldsTheOnlyGpu) {
  EndpointSpec pinned = endpoint_spec("a", 1);
  pinned.scale.min_replicas = 1;
  const ReplicaId old = serve(pinned);
  load("a", 3, {{old, 1}});
  wait(1s);
  pinned.workload.command = {"newer"};
  deploy(pinned);
  load("a", 3, {{.replica = old, .drained = true}});
  end(old, ExitKind::Stopped);
  ready(started.back());
  EXPECT_EQ(endpoint("a").current_revision().number, 2);
}

TEST_F(Endpoints, ADeployThatFindsNoRoomGivesUpAndSaysWhy) {
  load("a", 0, {{serve(endpoint_spec("a", 1)), 1}});
  deploy(endpoint_spec("b", 1));
  wait(CallPolicy().queue_timeout);
  EXPECT_THAT(endpoint("b").latest_revision().failure, HasSubstr("no room for a replica within 10m"));
  EXPECT_THAT(stopped, IsEmpty());
}

TEST_F(Endpoints, ACrashLoopIsNamedAndBacksOff) {
  EndpointSpec pinned = endpoint_spec("a");
  pinned.scale.min_replicas = 1;
  deploy(pinned);
  for (int i = 0; i < kCrashLoopFailures; ++i) {
    ready(started.back());
    end(started.back(), ExitKind::Crashed);
  }
  EXPECT_EQ(refusal("a"), "crash_loop");
  EXPECT_EQ(started.size(), kCrashLoopFailures);

  wait(kFirstBackOff);
  ready(started.back());
  load("a", 0, {{.replica = started.back(), .answered = 1}});
  EXPECT_FALSE(endpoint("a").health.failing());
}

TEST_F(Endpoints, AReconnectingNodeKeepsWhatRunsAndSettlesTheRest) {
  const ReplicaId running = serve(endpoint_spec("a"));
  processes.erase(serve(endpoint_spec("b", 1)));
  disconnect(n1_.id);
  load("a", 1);
  EXPECT_THAT(route("a").targets, IsEmpty());

  const ReplicaId stranger{99};
  processes[stranger] = {.node = n1_.id, .status = {stranger}};
  connect(n1_);
  EXPECT_EQ(route("a").targets.at(0).replica, running);
  EXPECT_THAT(stopped, ElementsAre(stranger));
  EXPECT_EQ(started.size(), 2);
  EXPECT_EQ(state.cluster.at(n1_.id).gpu_use()[0].holders, 0);
}

TEST_F(Endpoints, DeletingWaitsForCallsInFlight) {
  const ReplicaId replica = serve(endpoint_spec("a"));
  EXPECT_FALSE(state.id_of(TenantId{2}, "a"));
  happen([](Step step) { EXPECT_TRUE(delete_endpoint(step, kAda, "a")); });
  EXPECT_THAT(stopped, IsEmpty());
  load("a", 0, {{.replica = replica, .drained = true}});
  end(replica, ExitKind::Stopped);
  EXPECT_THAT(state.endpoints, IsEmpty());
  EXPECT_THAT(state.revision_owners, IsEmpty());
}

TEST_F(Endpoints, TheApplierRefusesAPlanThatWouldOvercommit) {
  const ReplicaId holder = serve(endpoint_spec("a", 1));
  load("a", 1, {{holder, 1}});
  const ReplicaId wanted = state.wanted_replicas.begin()->first;
  const sched::Plan stale{{{as_work(wanted), {{n1_.id, processes.at(holder).allocation}}}}};
  happen([&](Step step) { EXPECT_EQ(control::apply(step, stale), 1); });
  EXPECT_EQ(started.size(), 1);
}

TEST_F(Endpoints, OneThatNoNodeCanHoldRefusesCallsUntilOneJoins) {
  end(serve(endpoint_spec("a", 1)), ExitKind::Stopped);
  connect(node_with(1, 0));
  EXPECT_EQ(refusal("a"), "unsatisfiable");
  connect(node_with(2, 1));
  EXPECT_EQ(refusal("a"), "");
}

TEST_F(Endpoints, AReplicaStartsWhereItsTemplateIs) {
  connect(node_with(2, 1));
  EndpointSpec function = endpoint_spec("a", 1);
  function.workload.python = {"app:f"};
  const ReplicaId first = serve(function);
  const NodeId other{3 - processes.at(first).node.value};
  end(first, ExitKind::Stopped);
  const Template held{endpoint("a").current_revision().id, TemplateState::Ready};
  happen([&](Step step) { template_reported(step, other, held); });
  load("a", 1);
  EXPECT_EQ(processes.at(started.back()).node, other);
}

TEST_F(Endpoints, WhatCannotBeEvictedIsRefusedAtOnceBeyondTheQuota) {
  add_tenant(kBob, 1);
  EndpointSpec pinned = endpoint_spec("a", 1);
  pinned.scale.min_replicas = 1;
  EXPECT_THAT(try_deploy(pinned).error().message, HasSubstr("stoker tenant set ada --quota 1"));
  EXPECT_THAT(state.endpoints, IsEmpty());
  EXPECT_TRUE(try_deploy(pinned, kBob));
}

TEST_F(Endpoints, ItsMinReplicasOutlastAMoreUrgentJob) {
  EndpointSpec pinned = endpoint_spec("a", 1);
  pinned.scale.min_replicas = 1;
  load("a", 0, {{serve(pinned), 0, now}});
  JobSpec urgent = job_spec("urgent");
  urgent.scheduling.priority = 900;
  const JobId id = submit(urgent);
  wait(1h);
  EXPECT_EQ(state_of(id), JobState::Waiting);
  EXPECT_FALSE(route("a").targets.at(0).draining);
}

TEST_F(Endpoints, AnIdleReplicaMakesWayForAJobAtOnce) {
  const ReplicaId idle = serve(endpoint_spec("a", 1));
  load("a", 0, {{idle, 0, now}});
  const JobId id = submit(job_spec("train"));
  load("a", 0, {{.replica = idle, .drained = true}});
  end(idle, ExitKind::Stopped);
  EXPECT_EQ(state_of(id), JobState::Running);
}

TEST_F(Endpoints, AnEndlessCallDoesNotKeepABorrowedGpuFromItsOwner) {
  add_tenant(kBob, 1);
  const ReplicaId busy = serve(endpoint_spec("a", 1));
  load("a", 0, {{busy, 1}});
  wait(1h);
  submit(job_spec("train"), kBob);
  EXPECT_TRUE(route("a").targets.at(0).draining);
  EXPECT_THAT(stopped, IsEmpty());
  wait(kEvictionDrain);
  EXPECT_THAT(stopped, ElementsAre(busy));
}

TEST_F(Endpoints, ASecondReplicaMakesWayForAnotherEndpointsFirst) {
  connect(node_with(2, 1));
  const ReplicaId first = serve(endpoint_spec("a", 1));
  wait(1s);
  load("a", 1, {{first, 1}});
  const ReplicaId second = started.back();
  ready(second);
  load("a", 0, {{first, 1}, {second, 1}});
  wait(1h);
  deploy(endpoint_spec("b", 1));
  EXPECT_EQ(endpoint("a").replicas.at(first).state, ReplicaState::Ready);
  EXPECT_EQ(endpoint("a").replicas.at(second).state, ReplicaState::Draining);
}

}  // namespace
}  // namespace stoker::control
