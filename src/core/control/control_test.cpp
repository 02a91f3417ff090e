#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/control/applier.h"
#include "core/control/endpoints.h"
#include "core/control/nodes.h"
#include "core/control/replicas.h"
#include "core/control/settle.h"

namespace stoker::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr TenantId kTenant{1};
const Node kNode{NodeId{1}, "n1", kOneCpu * 8, gibibytes(64), {{0, "GPU-0", "L4", gibibytes(24)}}};

EndpointSpec spec(const std::string& name, int gpus = 0, const std::string& version = "1") {
  return {name, {.command = {"serve", version}, .resources = {.gpu = {.count = gpus}}}};
}

// Plays the gateway, the node and the clock.
class Control : public testing::Test {
 protected:
  Control() { connect({}); }

  template <typename Event>
  void happen(Event event) {
    Effects effects;
    event(Step{state_, effects, now_});
    settle({state_, effects, now_});
    for (const auto& [node, command] : effects.commands) {
      if (const auto* start = std::get_if<StartReplica>(&command)) {
        started_.push_back(start->replica);
      } else if (const auto* stop = std::get_if<StopReplica>(&command)) {
        stopped_.push_back(stop->replica);
      }
    }
  }

  void connect(const std::vector<ReplicaStatus>& replicas) {
    happen([&](Step step) { node_connected(step, kNode, replicas, {}); });
  }
  void wait(Duration duration) {
    now_ += duration;
    happen([](Step) {});
  }
  Deployed deploy(const EndpointSpec& wanted) {
    Deployed deployed;
    happen([&](Step step) { deployed = control::deploy(step, kTenant, wanted).value(); });
    return deployed;
  }
  void ready(ReplicaId id) {
    happen([&](Step step) { replica_reported(step, kNode.id, {id, 7, StartReport{}}); });
  }
  void end(ReplicaId id, ExitKind kind) {
    now_ += 1ms;
    happen([&](Step step) {
      replica_reported(step, kNode.id, {.replica = id, .exit = Exit{kind, 1, "boom", now_}});
    });
  }
  void load(const std::string& name, int queued, std::vector<TargetLoad> targets = {}) {
    happen([&](Step step) { load_reported(step, {endpoint(name).endpoint.id, queued, 0, targets}); });
  }
  ReplicaId serve(const EndpointSpec& wanted) {
    deploy(wanted);
    const ReplicaId id = started_.back();
    ready(id);
    return id;
  }
  EndpointControl& endpoint(const std::string& name) {
    return state_.endpoints.at(state_.id_of(kTenant, name).value());
  }
  Route route(const std::string& name) { return endpoint(name).route.value_or(Route{}); }
  std::string refusal(const std::string& name) { return route(name).refusal.value_or(Refusal{}).code; }

  State state_ = restore({.tenants = {{kTenant, "ada"}}}, 1);
  Time now_{1000h};
  std::vector<ReplicaId> started_;
  std::vector<ReplicaId> stopped_;
};

TEST_F(Control, AnEndpointIsProvedGoesToZeroAndStartsOnArrival) {
  const ReplicaId first = serve(spec("a"));
  load("a", 0, {{first, 0, now_}});
  wait(scale::kAutoKeepWarm);
  EXPECT_TRUE(route("a").targets.at(0).draining);
  load("a", 0, {{.replica = first, .drained = true}});
  EXPECT_THAT(stopped_, ElementsAre(first));
  end(first, ExitKind::Stopped);
  EXPECT_THAT(route("a").targets, IsEmpty());

  load("a", 1);
  load("a", 1);
  EXPECT_EQ(started_.size(), 2);
}

TEST_F(Control, ACallThatSlipsInBeforeTheDrainIsNotCutOff) {
  const ReplicaId replica = serve(spec("a"));
  load("a", 0, {{replica, 0, now_}});
  wait(scale::kAutoKeepWarm);
  load("a", 0, {{replica, 1}});
  wait(1h);
  EXPECT_THAT(stopped_, IsEmpty());
}

TEST_F(Control, UnchangedInputMakesNoRevision) {
  serve(spec("a"));
  EXPECT_FALSE(deploy(spec("a")).changed);
  EXPECT_EQ(deploy(spec("a", 0, "2")).revision, 2);
  EXPECT_FALSE(deploy(spec("a", 0, "2")).changed);
  EXPECT_EQ(started_.size(), 2);
}

TEST_F(Control, ARevisionThatFailsLeavesTheOldOneServing) {
  const ReplicaId old = serve(spec("a"));
  deploy(spec("a", 0, "2"));
  end(started_.back(), ExitKind::StartFailed);
  EXPECT_EQ(endpoint("a").latest_revision().failure, "boom");
  EXPECT_EQ(route("a").targets.at(0).replica, old);
  EXPECT_FALSE(route("a").targets.at(0).draining);
  EXPECT_EQ(refusal("a"), "");
}

TEST_F(Control, AnEndpointThatNeverStartedRefusesCallsAndStartsNothing) {
  deploy(spec("a"));
  end(started_.back(), ExitKind::StartFailed);
  load("a", 5);
  EXPECT_EQ(refusal("a"), "start_failed");
  EXPECT_EQ(started_.size(), 1);
}

TEST_F(Control, AGpuIsGivenOutOnlyOnceItsLastHolderIsGone) {
  const ReplicaId idle = serve(spec("a", 1));
  load("a", 0, {{idle, 0, now_}});
  deploy(spec("b", 1));
  load("a", 0, {{.replica = idle, .drained = true}});
  EXPECT_THAT(stopped_, ElementsAre(idle));
  EXPECT_EQ(started_.size(), 1);
  end(idle, ExitKind::Stopped);
  EXPECT_EQ(started_.size(), 2);
}

TEST_F(Control, ADeployEndsWhenItsOwnOldReplicaHoldsTheOnlyGpu) {
  EndpointSpec pinned = spec("a", 1);
  pinned.scale.min_replicas = 1;
  const ReplicaId old = serve(pinned);
  load("a", 3, {{old, 1}});
  wait(1s);
  pinned.workload.command = {"newer"};
  deploy(pinned);
  load("a", 3, {{.replica = old, .drained = true}});
  end(old, ExitKind::Stopped);
  ready(started_.back());
  EXPECT_EQ(endpoint("a").current_revision().number, 2);
}

TEST_F(Control, ADeployThatFindsNoRoomGivesUpAndSaysWhy) {
  load("a", 0, {{serve(spec("a", 1)), 1}});
  deploy(spec("b", 1));
  wait(CallPolicy().queue_timeout);
  EXPECT_THAT(endpoint("b").latest_revision().failure, HasSubstr("room on 0 of its 1 GPUs"));
  EXPECT_THAT(stopped_, IsEmpty());
}

TEST_F(Control, ACrashLoopIsNamedAndBacksOff) {
  EndpointSpec pinned = spec("a");
  pinned.scale.min_replicas = 1;
  deploy(pinned);
  for (int i = 0; i < kCrashLoopFailures; ++i) {
    ready(started_.back());
    end(started_.back(), ExitKind::Crashed);
  }
  EXPECT_EQ(refusal("a"), "crash_loop");
  EXPECT_EQ(started_.size(), kCrashLoopFailures);

  wait(kFirstBackOff);
  ready(started_.back());
  load("a", 0, {{.replica = started_.back(), .answered = 1}});
  EXPECT_FALSE(endpoint("a").health.failing());
}

TEST_F(Control, AReconnectingNodeKeepsWhatRunsAndSettlesTheRest) {
  const ReplicaId running = serve(spec("a"));
  serve(spec("b", 1));
  happen([](Step step) { node_disconnected(step, kNode.id); });
  load("a", 1);
  EXPECT_THAT(route("a").targets, IsEmpty());

  const ReplicaId stranger{99};
  connect({{running, 7, StartReport{}}, {stranger}});
  EXPECT_EQ(route("a").targets.at(0).replica, running);
  EXPECT_THAT(stopped_, ElementsAre(stranger));
  EXPECT_EQ(started_.size(), 2);
  EXPECT_EQ(state_.cluster.at(kNode.id).gpu_use()[0].holders, 0);
}

TEST_F(Control, DeletingWaitsForCallsInFlight) {
  const ReplicaId replica = serve(spec("a"));
  EXPECT_FALSE(state_.id_of(TenantId{2}, "a"));
  happen([](Step step) { EXPECT_TRUE(delete_endpoint(step, kTenant, "a")); });
  EXPECT_THAT(stopped_, IsEmpty());
  load("a", 0, {{.replica = replica, .drained = true}});
  end(replica, ExitKind::Stopped);
  EXPECT_THAT(state_.endpoints, IsEmpty());
  EXPECT_THAT(state_.revision_owners, IsEmpty());
}

TEST_F(Control, TheApplierRefusesAPlanThatWouldOvercommit) {
  const ReplicaId holder = serve(spec("a", 1));
  load("a", 1, {{holder, 1}});
  const Replica& held = endpoint("a").replicas.at(holder);
  const sched::Plan stale{{{held.revision, kNode.id, held.allocation}}};
  happen([&](Step step) { EXPECT_EQ(control::apply(step, stale), 1); });
  EXPECT_EQ(started_.size(), 1);
}

}  // namespace
}  // namespace stoker::control
