#include "core/control/parking.h"

#include "core/control/gpus.h"
#include "core/control/test_rig.h"
#include "core/control/tiers.h"

namespace stoker::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Its nodes have 64Gi, of which parked replicas may hold 38.4Gi.
class Parking : public Rig, public testing::Test {
 protected:
  void join(int number, int gpus, Checkpoints checkpoints = Checkpoints::SameGpu) {
    Node node = node_with(number, gpus);
    node.checkpoints = checkpoints;
    node.checkpoints_note = "its driver is too old";
    connect(node);
  }

  static EndpointSpec model(const std::string& name, int gpus = 1) {
    EndpointSpec spec = endpoint_spec(name, gpus);
    spec.scale.park = true;
    return spec;
  }

  ReplicaId serve_idle(const EndpointSpec& spec) {
    const ReplicaId id = serve(spec);
    load(spec.name, 0, {{id, 0, now}});
    return id;
  }
  void drain(const std::string& name, ReplicaId id) { load(name, 0, {{.replica = id, .drained = true}}); }
  Result<Cooling> try_cool(const std::string& name, std::optional<Tier> to) {
    return ask([&](Step step) { return cool(step, kAda, name, to); });
  }
  void begin_to_park(const std::string& name, ReplicaId id) {
    EXPECT_TRUE(try_cool(name, Tier::Parked));
    drain(name, id);
  }
  ReplicaId serve_and_park(const EndpointSpec& spec, Bytes memory = gibibytes(10)) {
    const ReplicaId id = serve_idle(spec);
    begin_to_park(spec.name, id);
    finish_turn(id, memory);
    load(spec.name, 0);
    return id;
  }
  void report_use(ReplicaId id, Bytes memory) {
    happen([&](Step step) { gpu_readings_reported(step, NodeId{1}, {.replicas = {{id, memory}}}); });
  }

  const Replica& replica(ReplicaId id) const { return store.replicas.at(id); }
  Bytes reserved(int node = 1) const { return state.cluster.at(NodeId{node}).memory_reserved(); }
  TierStanding parked_tier(const std::string& name) { return tiers_of(state, endpoint(name), now).at(1); }
};

TEST_F(Parking, AnIdleReplicaParksGivesItsGpuBackAndResumesOnTheNextCall) {
  join(1, 1);
  const ReplicaId id = serve_idle(model("a"));
  wait(scale::kAutoKeepWarm);
  drain("a", id);
  EXPECT_EQ(replica(id).state, ReplicaState::Parking);
  EXPECT_EQ(reserved(), kDefaultMemoryReserved + processes.at(id).room);
  EXPECT_GE(processes.at(id).room, gibibytes(24));

  finish_turn(id, gibibytes(10));
  EXPECT_THAT(replica(id).allocation.gpus, IsEmpty());
  EXPECT_EQ(reserved(), gibibytes(10));
  EXPECT_THAT(endpoint("a").route->targets, IsEmpty());
  EXPECT_EQ(next_tier(state, endpoint("a")), Tier::Parked);

  load("a", 1);
  EXPECT_EQ(replica(id).allocation.gpus.size(), 1);
  EXPECT_EQ(reserved(), gibibytes(10));
  EXPECT_THAT(endpoint("a").route->targets, IsEmpty());
  finish_turn(id);
  EXPECT_EQ(endpoint("a").route->targets.at(0).start.tier, Tier::Parked);
  EXPECT_EQ(reserved(), kDefaultMemoryReserved);
  EXPECT_THAT(started, ElementsAre(id));
}

TEST_F(Parking, AGpuIsGivenOutOnlyOnceItsMemoryIsSaved) {
  join(1, 1);
  const ReplicaId first = serve_idle(model("a"));
  deploy(model("b"));
  drain("a", first);
  EXPECT_EQ(started.size(), 1);
  finish_turn(first, gibibytes(10));
  EXPECT_EQ(started.size(), 2);
  EXPECT_THAT(stopped, IsEmpty());
}

TEST_F(Parking, ACallThatComesWhileItParksWaitsForItAndStartsNoOther) {
  join(1, 2);
  const ReplicaId id = serve_idle(model("a"));
  begin_to_park("a", id);
  load("a", 1);
  finish_turn(id, gibibytes(10));
  EXPECT_EQ(replica(id).state, ReplicaState::Starting);
  EXPECT_THAT(started, ElementsAre(id));
}

TEST_F(Parking, ABurstThatComesWhileItParksDoesNotTakeItsGpuForANewReplica) {
  join(1, 1);
  const ReplicaId id = serve_idle(model("a"));
  begin_to_park("a", id);
  load("a", 4);
  finish_turn(id, gibibytes(10));
  EXPECT_EQ(replica(id).state, ReplicaState::Starting);
}

TEST_F(Parking, TheNextTierIsNotParkedWhileItsGpuIsQuarantined) {
  join(1, 2);
  serve_and_park(model("a"));
  happen([](Step step) { quarantine_gpu(step, {NodeId{1}, "GPU-1-0"}, "broken"); });
  EXPECT_EQ(next_tier(state, endpoint("a")), Tier::Fresh);
  load("a", 1);
  EXPECT_EQ(started.size(), 2);
}

TEST_F(Parking, ItResumesOnItsOwnGpuThoughAnotherHasBeenIdleForLonger) {
  join(1, 1);
  join(2, 1);
  const ReplicaId older = serve_idle(model("older"));
  const ReplicaId parked = serve_and_park(model("a"));
  wait(10s);
  const ReplicaId newer = serve_idle(model("newer"));
  load("a", 1);
  EXPECT_EQ(replica(older).state, ReplicaState::Ready);
  drain("newer", newer);
  finish_turn(newer, gibibytes(10));
  EXPECT_EQ(replica(parked).state, ReplicaState::Starting);
}

TEST_F(Parking, WithItsGpuBusyItMovesOnlyWhereTheDriverAllows) {
  for (const auto& [node, checkpoints] : {std::pair(1, Checkpoints::SameGpu), {2, Checkpoints::SameModel}}) {
    join(node, 2, checkpoints);
    const std::string name = fmt::format("on{}", node);
    const ReplicaId id = serve_and_park(model(name));
    const JobId job = submit(job_spec(name + "-job"));
    ASSERT_EQ(last_run(job).workers[0].allocation.gpus, replica(id).parking->awake.gpus);
    load(name, 1);
    EXPECT_EQ(replica(id).state, node == 1 ? ReplicaState::Parked : ReplicaState::Starting);
    EXPECT_EQ(started.back() == id, node == 2);
    EXPECT_EQ(state_of(job), JobState::Running);
  }
}

TEST_F(Parking, AMoveThatFailsStopsMovesButNotParking) {
  join(1, 2, Checkpoints::SameModel);
  const ReplicaId second = serve_and_park(model("b"));
  const ReplicaId first = serve_and_park(model("a"));
  submit(job_spec("job"));
  load("a", 1);
  end(first, ExitKind::ParkFailed);
  EXPECT_TRUE(parked_tier("a").usable);
  end(started.back(), ExitKind::StartFailed);
  load("a", 0);
  load("b", 1);
  EXPECT_EQ(replica(second).state, ReplicaState::Parked);
}

TEST_F(Parking, ItEvictsAJobFromItsOwnGpuIfItMustEvictOne) {
  join(1, 2);
  const ReplicaId id = serve_and_park(model("a"));
  const JobId on_its_gpu = submit(job_spec("older"));
  wait(1h);
  submit(job_spec("younger"));
  wait(2min);
  load("a", 1);
  end_workers(on_its_gpu, ExitKind::Stopped);
  EXPECT_EQ(replica(id).state, ReplicaState::Starting);
}

TEST_F(Parking, AFailedResumeIsServedByTheNextTierWithTheReasonAndParkingPauses) {
  join(1, 1);
  const ReplicaId id = serve_and_park(model("a"));
  load("a", 1);
  end(id, ExitKind::ParkFailed);
  EXPECT_FALSE(endpoint("a").route->refusal);
  const ReplicaId next = started.back();
  ready(next);
  EXPECT_EQ(replica(next).start->note, "parking failed: boom");
  EXPECT_THAT(parked_tier("a").reason, HasSubstr("boom"));
  EXPECT_FALSE(try_cool("a", Tier::Parked));
  wait(2min);
  EXPECT_TRUE(parked_tier("a").usable);
}

TEST_F(Parking, OneWhoseNodeNeverAnswersIsStopped) {
  join(1, 1);
  const ReplicaId id = serve_idle(model("a"));
  begin_to_park("a", id);
  wait(kLongestParking);
  EXPECT_THAT(stopped, ElementsAre(id));
}

TEST_F(Parking, AnOldDriverStopsReplicasWithGpusAndParksTheRest) {
  join(1, 1, Checkpoints::Unsupported);
  const ReplicaId with = serve_idle(model("with"));
  const ReplicaId without = serve_idle(model("without", 0));
  wait(scale::kAutoKeepWarm);
  drain("with", with);
  drain("without", without);
  EXPECT_THAT(stopped, ElementsAre(with));
  EXPECT_EQ(processes.at(without).ordered_turn, 1);
  EXPECT_EQ(processes.at(without).room, Bytes{});
  EXPECT_THAT(parked_tier("with").reason, HasSubstr("its driver is too old"));
}

TEST(ParkRecord, AWaitForTheGpuDoesNotCountAgainstResuming) {
  ParkRecord record;
  record.started({Tier::Fresh, {{"listen", 2s}}});
  for (int round = 0; round < 3; ++round) {
    record.started({Tier::Parked, {{"scrub", 5s}, {"restore", 1s}}});
  }
  EXPECT_EQ(record.objection({}), "");
  EXPECT_EQ(record.time_saved(), 1s);
}

TEST_F(Parking, ItIsGivenUpWhereItIsMeasuredToBeSlower) {
  join(1, 1);
  const ReplicaId id = serve_idle(model("a"));
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(parked_tier("a").usable);
    begin_to_park("a", id);
    finish_turn(id);
    load("a", 1);
    finish_turn(id, {}, 5s);
  }
  EXPECT_THAT(parked_tier("a").reason, HasSubstr("resuming took 5"));
}

TEST_F(Parking, TheLeastUsefulMakeRoomInTheBudgetBeforeAnotherParks) {
  join(1, 1);
  const ReplicaId stale = serve_and_park(model("stale"), gibibytes(15));
  wait(1h);
  const ReplicaId recent = serve_and_park(model("recent"), gibibytes(15));
  const ReplicaId id = serve_idle(model("a"));
  report_use(id, gibibytes(15));
  begin_to_park("a", id);
  EXPECT_THAT(stopped, ElementsAre(stale));
  EXPECT_EQ(processes.at(id).ordered_turn, 0);
  end(stale, ExitKind::Stopped);
  EXPECT_GE(processes.at(id).room, gibibytes(15));
  EXPECT_EQ(replica(recent).state, ReplicaState::Parked);
}

TEST_F(Parking, TheReplicaThatItMakesWayForIsNotDroppedToMakeRoomForIt) {
  join(1, 1);
  const ReplicaId wanted = serve_and_park(model("a"), gibibytes(22));
  const ReplicaId idle = serve_idle(model("b"));
  report_use(idle, gibibytes(22));
  load("a", 1);
  drain("b", idle);
  EXPECT_THAT(stopped, ElementsAre(idle));
  end(idle, ExitKind::Stopped);
  EXPECT_EQ(replica(wanted).state, ReplicaState::Starting);
}

TEST_F(Parking, WithNoReadingRoomIsMadeByAGuess) {
  join(1, 1);
  const ReplicaId stale = serve_and_park(model("stale"), gibibytes(38));
  wait(1h);
  begin_to_park("a", serve_idle(model("a")));
  EXPECT_THAT(stopped, ElementsAre(stale));
}

TEST_F(Parking, TheWaitForRoomHasADeadline) {
  join(1, 1);
  const ReplicaId stuck = serve_and_park(model("stuck"), gibibytes(30));
  EXPECT_TRUE(try_cool("stuck", Tier::Fresh));
  const ReplicaId id = serve_idle(model("a"));
  report_use(id, gibibytes(15));
  begin_to_park("a", id);
  wait(kLongestWaitForRoom);
  EXPECT_THAT(stopped, ElementsAre(stuck, id));
}

TEST_F(Parking, NewCallsDoNotWaitForOneThatMustFirstFinishALongCall) {
  join(1, 2);
  const ReplicaId id = serve_idle(model("a"));
  EXPECT_TRUE(try_cool("a", Tier::Parked));
  load("a", 1, {{id, 1}});
  EXPECT_EQ(started.size(), 2);
}

TEST_F(Parking, ItWaitsForAJobToLeaveItsGpuOnlyWhileNoOtherIsFreeOrForAShortTime) {
  join(1, 2);
  const ReplicaId id = serve_and_park(model("a"));
  const JobId slow = submit(job_spec("slow"));
  const JobId other = submit(job_spec("other"));
  EXPECT_TRUE(tell(slow, cancel));
  load("a", 1);
  end_workers(other, ExitKind::Succeeded);
  EXPECT_THAT(started, ElementsAre(id));
  wait(30s);
  EXPECT_EQ(started.size(), 2);

  end(started.back(), ExitKind::Lost);
  EXPECT_EQ(started.size(), 3);
}

TEST_F(Parking, MakingWayWhileIdleEarnsNoLongerTurnAgainstAFairShare) {
  join(1, 2, Checkpoints::SameModel);
  add_tenant(kBob, 0);
  const ReplicaId id = serve_idle(model("a"));
  for (int round = 0; round < 10; ++round) {
    const JobId job = submit(job_spec("brief", 2));
    drain("a", id);
    finish_turn(id);
    end_workers(job, ExitKind::Succeeded);
    load("a", 1);
    finish_turn(id);
    load("a", 0, {{id, round == 9 ? 1 : 0, now}});
  }
  wait(2min);
  submit(job_spec("too-young"));
  submit(job_spec("bobs"), kBob);
  EXPECT_NE(replica(id).state, ReplicaState::Ready);
}

TEST_F(Parking, OneThatCannotFitIsStoppedAndSaysWhy) {
  join(1, 1);
  JobSpec hog = job_spec("hog", 0);
  hog.workload.resources.memory = gibibytes(60);
  submit(hog);
  const ReplicaId id = serve_idle(model("a"));
  report_use(id, gibibytes(15));
  const Cooling cooling = try_cool("a", Tier::Parked).value();
  drain("a", id);
  end(id, ExitKind::Stopped);
  EXPECT_THAT(has_cooled(state, cooling).error().message, HasSubstr("of GPU memory did not fit"));
}

TEST_F(Parking, WorkThatNeedsTheMemoryGetsItEvenFromTheReplicaThatParkedForIt) {
  join(1, 1);
  const ReplicaId id = serve_idle(model("a"));
  JobSpec spec = job_spec("large");
  spec.workload.resources.memory = gibibytes(60);
  const JobId job = submit(spec);
  drain("a", id);
  finish_turn(id, gibibytes(10));
  end(stopped.at(0), ExitKind::Stopped);
  EXPECT_EQ(state_of(job), JobState::Running);
}

TEST_F(Parking, MemoryThatItHoldsCountsTowardWhatItNeedsToResume) {
  join(1, 1);
  EndpointSpec spec = model("a");
  spec.workload.resources.memory = gibibytes(40);
  const ReplicaId id = serve_and_park(spec, gibibytes(30));
  load("a", 1);
  EXPECT_EQ(replica(id).state, ReplicaState::Starting);
  EXPECT_EQ(reserved(), gibibytes(40));
  EXPECT_EQ(processes.at(id).allocation.memory_cap, gibibytes(40));
}

TEST_F(Parking, OrdersThatWereLostAreGivenAgainAfterARestart) {
  join(1, 1);
  const ReplicaId id = serve_idle(model("a"));
  for (const int turn : {1, 2}) {
    commands_arrive = false;
    turn == 1 ? begin_to_park("a", id) : load("a", 1);
    commands_arrive = true;
    const Bytes before = reserved();
    restart_server();
    EXPECT_EQ(reserved(), before);
    join(1, 1);
    EXPECT_EQ(processes.at(id).ordered_turn, turn);
    EXPECT_THAT(endpoint("a").route->targets, IsEmpty());
    finish_turn(id, gibibytes(10));
    restart_server();
    join(1, 1);
  }
  EXPECT_EQ(replica(id).state, ReplicaState::Ready);
  EXPECT_THAT(stopped, IsEmpty());
}

TEST_F(Parking, ParkedReplicasGoWithTheirRevisionWhenCooledAndInTheEnd) {
  join(1, 1);
  const ReplicaId replaced = serve_and_park(model("a"), gibibytes(1));
  EndpointSpec newer = model("a");
  newer.workload.command = {"newer"};
  const ReplicaId old = serve_and_park(newer);
  const ReplicaId cooled = serve_and_park(model("b"));
  EXPECT_TRUE(try_cool("b", Tier::Fresh));
  EXPECT_THAT(stopped, ElementsAre(replaced, cooled));
  wait(kLongestParked);
  EXPECT_EQ(stopped.back(), old);
}

}  // namespace
}  // namespace stoker::control
