#include "core/control/runs.h"
#include "core/control/test_rig.h"

namespace stoker::control {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Restarts : public Story<2> {
 protected:
  void restart() {
    restart_server();
    connect(n1_);
  }
  auto books() const {
    std::vector<std::tuple<Bytes, MilliGpu, int>> gpus;
    for (const sched::GpuUse& use : state.cluster.at(n1_.id).gpu_use()) {
      gpus.emplace_back(use.memory, use.compute, use.holders);
    }
    return std::tuple(gpus, state.cluster.at(n1_.id).memory_reserved(),
                      state.scheduler.standing(kAda, now).allocated);
  }
};

// HAMi 2622
TEST_F(Restarts, TheLedgerIsTheSameAndNoWorkerIsRestarted) {
  JobSpec share = job_spec("share");
  share.workload.resources.gpu.fraction = MilliGpu{400};
  EndpointSpec web = endpoint_spec("web");
  web.workload.resources = share.workload.resources;
  serve(web);
  const std::vector<JobId> ids{submit(share), submit(share), submit(share), submit(share)};
  const auto before = books();
  restart();
  EXPECT_EQ(books(), before);
  EXPECT_EQ(started_workers.size(), 3);
  EXPECT_THAT(stopped, IsEmpty());

  end_workers(ids[0], ExitKind::Succeeded);
  EXPECT_EQ(state_of(ids[3]), JobState::Running);
}

TEST_F(Restarts, WhatEndedMeanwhileIsHeardOf) {
  const JobId gang = submit(job_spec("gang", 1, 2));
  const JobId next = submit(job_spec("next"), kAda, {gang});
  end(worker(gang, 0), ExitKind::Succeeded);
  restart_server();
  end(worker(gang, 1), ExitKind::Succeeded);
  connect(n1_);
  EXPECT_EQ(state_of(next), JobState::Running);
  EXPECT_GT(job(submit(job_spec("next"))).number, job(next).number);
}

TEST_F(Restarts, TimeLimitsBackOffsAndSuspensionsGoOn) {
  JobSpec spec = job_spec("a");
  spec.time_limit = 1min;
  spec.retries = 1;
  const JobId limited = submit(spec);
  const JobId failing = submit(spec);
  const JobId suspended = submit(spec);
  EXPECT_TRUE(tell(suspended, suspend));
  end_workers(failing, ExitKind::Crashed);
  restart();
  EXPECT_EQ(state_of(failing), JobState::Waiting);
  wait(kFirstRetryDelay);
  EXPECT_EQ(state_of(failing), JobState::Running);
  wait(1min - kFirstRetryDelay);
  EXPECT_THAT(stopped, ElementsAre(worker(limited)));
  EXPECT_EQ(state_of(suspended), JobState::Suspended);
}

TEST_F(Restarts, ATenantsRecentUseIsKept) {
  end_workers(submit(job_spec("short")), ExitKind::Succeeded);
  const JobId id = submit(job_spec("a"));
  submit(job_spec("b"));
  wait(10h);
  end_workers(id, ExitKind::Succeeded);
  wait(10h);
  const double before = state.scheduler.standing(kAda, now).recent_use;
  EXPECT_GT(before, 0.5);
  restart();
  EXPECT_NEAR(state.scheduler.standing(kAda, now).recent_use, before, 0.001);
}

TEST_F(Restarts, AShutdownStopsWorkersAndTheirJobsRunAtTheNextStart) {
  const JobId id = submit(job_spec("train", 1, 2));
  happen(stop_everything);
  EXPECT_FALSE(state.nothing_runs());
  end_workers(id, ExitKind::Stopped);
  EXPECT_TRUE(state.nothing_runs());
  EXPECT_EQ(state_of(id), JobState::Waiting);
  restart();
  EXPECT_EQ(state_of(id), JobState::Running);
  EXPECT_EQ(job(id).failures, 0);
}

}  // namespace
}  // namespace stoker::control
