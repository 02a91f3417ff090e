#include "core/control/runs.h"

#include "core/control/applier.h"
#include "core/control/test_rig.h"

namespace stoker::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Runs : public Story<1> {
 protected:
  Runs() { connect(n2_); }

  JobId start_gang(int retries = 0) {
    JobSpec spec = job_spec("train", 1, 2);
    spec.retries = retries;
    const JobId id = submit(spec);
    ready(worker(id, 0));
    ready(worker(id, 1));
    return id;
  }
  void evict() {
    wait(1h);
    deploy(endpoint_spec("urgent", 1));
  }

  const Node n2_ = node_with(2, 1);
};

TEST_F(Runs, TheLogMarksSimulatedGpus) {
  Node simulated = node_with(3, 2);
  for (Gpu& gpu : simulated.gpus) {
    gpu.simulated = true;
  }
  connect(simulated);
  const JobId id = submit(job_spec("train", 2));
  EXPECT_EQ(logs[id], "run 1 is placed on n3 (simulated GPUs 0,1)\n");
}

TEST_F(Runs, WorkersStartTogetherKnowEachOtherAndMustAllSucceed) {
  const JobId id = start_gang();
  ASSERT_EQ(started_workers.size(), 2);
  const StartWorker second = started_workers[1];
  EXPECT_EQ(second.rank, 1);
  EXPECT_EQ(second.gang, started_workers[0].gang);
  EXPECT_EQ(second.peers.at(0).node_address, store.nodes.at(processes.at(worker(id)).node).address);

  end(worker(id, 1), ExitKind::Succeeded);
  EXPECT_EQ(state_of(id), JobState::Running);
  EXPECT_EQ(state_of(submit(job_spec("next"))), JobState::Running);
  end(worker(id, 0), ExitKind::Succeeded);
  EXPECT_EQ(state_of(id), JobState::Succeeded);
}

TEST_F(Runs, NoTwoGangsShareANumberAndALoneWorkerHasNone) {
  const int first = last_run(submit(job_spec("a", 0, 2))).gang;
  state.last_gang = kMaxGangs;
  EXPECT_EQ(last_run(submit(job_spec("b", 0, 2))).gang, first + 1);
  EXPECT_EQ(last_run(submit(job_spec("c", 0))).gang, 0);
}

TEST_F(Runs, OneWorkersFailureStopsTheOthersAndFailsTheJob) {
  const JobId id = start_gang();
  end(worker(id, 1), ExitKind::Crashed);
  EXPECT_THAT(stopped, ElementsAre(worker(id, 0)));
  EXPECT_EQ(state_of(id), JobState::Stopping);
  end(worker(id, 0), ExitKind::Stopped);
  EXPECT_EQ(state_of(id), JobState::Failed);
  EXPECT_EQ(job(id).reason, "worker 1: boom");
  EXPECT_EQ(job(id).exit_code, 3);
}

// KAI 2075
TEST_F(Runs, AJobThatKeepsFailingBacksOffAndBlocksNobody) {
  const JobId failing = start_gang(2);
  const JobId behind = submit(job_spec("behind", 1, 2));
  end_workers(failing, ExitKind::StartFailed);
  EXPECT_THAT(reason(failing), HasSubstr("tries again in"));
  end_workers(behind, ExitKind::Succeeded);

  for (const Duration delay : {kFirstRetryDelay, kFirstRetryDelay * 2}) {
    wait(delay / 2);
    EXPECT_EQ(state_of(failing), JobState::Waiting);
    wait(delay / 2);
    EXPECT_EQ(state_of(failing), JobState::Running);
    end_workers(failing, ExitKind::StartFailed);
  }
  EXPECT_EQ(state_of(failing), JobState::Failed);
  EXPECT_THAT(logs[failing], HasSubstr("retry 2 of 2 in 2s"));
}

TEST_F(Runs, AnEvictedJobWaitsAgainAndUsesNoRetry) {
  const JobId id = start_gang();
  evict();
  EXPECT_EQ(stopped.size(), 2);
  EXPECT_THAT(started, IsEmpty());
  end(worker(id, 0), ExitKind::Stopped);
  end(worker(id, 1), ExitKind::Crashed);  // it lost its peer
  EXPECT_EQ(state_of(id), JobState::Waiting);
  EXPECT_TRUE(last_run(id).evicted());
  EXPECT_EQ(job(id).evictions, 1);
  EXPECT_THAT(logs[id], HasSubstr("evicted: "));

  end(started.at(0), ExitKind::StartFailed);
  EXPECT_EQ(state_of(id), JobState::Running);
}

TEST_F(Runs, AJobThatFinishedJustBeforeItsEvictionHasSucceeded) {
  const JobId id = start_gang();
  evict();
  end_workers(id, ExitKind::Succeeded);
  EXPECT_EQ(state_of(id), JobState::Succeeded);
  EXPECT_FALSE(last_run(id).evicted());
}

TEST_F(Runs, ATimeLimitFailsTheRun) {
  JobSpec spec = job_spec("slow");
  spec.time_limit = 10min;
  const JobId id = submit(spec);
  wait(10min - 1us);
  EXPECT_THAT(stopped, IsEmpty());
  wait(1us);
  end(stopped.at(0), ExitKind::Stopped);
  EXPECT_EQ(state_of(id), JobState::Failed);
  EXPECT_THAT(job(id).reason, HasSubstr("time_limit of 10m"));
}

TEST_F(Runs, ARebootUsesNoRetryEvenIfThePeersCrashFirst) {
  const JobId id = start_gang();
  const NodeId rebooted = processes.at(worker(id, 1)).node;
  disconnect(rebooted);
  end(worker(id, 0), ExitKind::Crashed);
  EXPECT_THAT(reason(id), HasSubstr("is not connected"));
  reboot(rebooted);
  EXPECT_EQ(state_of(id), JobState::Running);
  EXPECT_EQ(job(id).failures, 0);
}

TEST_F(Runs, AReportFromAnEarlierAttemptOrAnotherNodeChangesNothing) {
  const JobId id = start_gang(1);
  const Worker earlier = last_run(id).workers[0];
  end_workers(id, ExitKind::Crashed);
  wait(kFirstRetryDelay);
  const std::int64_t version = job(id).version;
  const NodeId other = processes.at(worker(id, 1)).node;
  happen([&](Step step) {
    replica_reported(step, earlier.node, {.replica = earlier.id, .exit = Exit{ExitKind::Crashed}});
    replica_reported(step, other, {.replica = worker(id, 0), .exit = Exit{ExitKind::Crashed}});
  });
  EXPECT_EQ(job(id).version, version);
}

TEST_F(Runs, CommandsThatNeverArrivedAreSentAgain) {
  commands_arrive = false;
  const JobId id = submit(job_spec("train"));
  const Node node = store.nodes.at(last_run(id).workers[0].node);
  commands_arrive = true;
  connect(node);
  EXPECT_EQ(started_workers.at(0).replica, worker(id));
  EXPECT_EQ(job(id).attempts, 1);

  disconnect(node.id);
  EXPECT_TRUE(tell(id, cancel));
  connect(node);
  EXPECT_THAT(stopped, ElementsAre(worker(id)));
}

TEST_F(Runs, TheApplierCommitsAGangWholeOrNotAtAll) {
  const JobId holder = submit(job_spec("holder"));
  const JobId gang = submit(job_spec("gang", 1, 2));
  const Worker held = last_run(holder).workers[0];
  const Node& free = held.node == n1_.id ? n2_ : n1_;
  sched::Placement fits{free.id, held.allocation};
  fits.allocation.gpus.at(0).uuid = free.gpus[0].uuid;
  const sched::Plan wrong{{{as_work(gang), {fits, {held.node, held.allocation}}},
                           {as_work(gang), {fits, fits}},
                           {as_work(gang), {fits}}}};
  happen([&](Step step) { EXPECT_EQ(control::apply(step, wrong), 3); });
  EXPECT_EQ(started_workers.size(), 1);
  EXPECT_EQ(state.cluster.at(free.id).gpu_use()[0].holders, 0);
}

}  // namespace
}  // namespace stoker::control
