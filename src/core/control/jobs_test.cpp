#include "core/control/test_rig.h"

namespace stoker::control {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using Jobs = Story<1>;

TEST_F(Jobs, OneWaitsItsTurnRunsAndLeavesMemory) {
  const JobId first = submit(job_spec("train"));
  const JobId second = submit(job_spec("train"));
  EXPECT_GT(job(second).number, job(first).number);
  EXPECT_EQ(state_of(second), JobState::Waiting);
  EXPECT_THAT(reason(second), HasSubstr("GPU"));

  end_workers(first, ExitKind::Succeeded);
  end_workers(second, ExitKind::Succeeded);
  EXPECT_EQ(state_of(second), JobState::Succeeded);
  EXPECT_EQ(job(second).exit_code, 0);
  EXPECT_EQ(logs[second], "run 1 is placed on n1 (GPU 0)\nthe job succeeded\n");
  EXPECT_THAT(state.jobs, IsEmpty());
  EXPECT_THAT(state.job_names, IsEmpty());
}

TEST_F(Jobs, WhatCanNeverRunIsRefusedAndLeavesNoTrace) {
  EXPECT_EQ(try_submit(job_spec("huge", 2)).error().code, ErrorCode::Unsatisfiable);
  JobSpec on_host = job_spec("roce");
  on_host.host_network = true;
  EXPECT_EQ(try_submit(on_host).error().code, ErrorCode::Forbidden);
  EXPECT_EQ(try_submit(job_spec("orphan"), kBob).error().code, ErrorCode::NotFound);
  state.job_counts[kAda] = kMaxJobsPerTenant;
  EXPECT_EQ(try_submit(job_spec("surplus")).error().code, ErrorCode::Overloaded);
  EXPECT_THAT(store.jobs, IsEmpty());
}

TEST_F(Jobs, TheyShareTheirNamesWithEndpoints) {
  serve(endpoint_spec("web"));
  EXPECT_EQ(try_submit(job_spec("web")).error().code, ErrorCode::Conflict);
  const JobId id = submit(job_spec("train"));
  EXPECT_EQ(try_deploy(endpoint_spec("train")).error().code, ErrorCode::Conflict);
  end_workers(id, ExitKind::Succeeded);
  EXPECT_TRUE(try_deploy(endpoint_spec("train")));
}

TEST_F(Jobs, ATenantIsNotEmptyWhileItHasOneAndNoOtherCanTouchIt) {
  add_tenant(kBob, 0);
  const JobId id = submit(job_spec("train"), kBob);
  EXPECT_FALSE(ask([&](Step step) { return cancel(step, kAda, id); }));
  EXPECT_THAT(check_tenant_is_empty(state, kBob).error().message, HasSubstr("train"));
  end_workers(id, ExitKind::Succeeded);
  EXPECT_TRUE(check_tenant_is_empty(state, kBob));
}

TEST_F(Jobs, ACancelWaitsForTheWorkersAndCannotBeTakenBack) {
  const JobId running = submit(job_spec("a"));
  const JobId waiting = submit(job_spec("b"));
  EXPECT_TRUE(tell(waiting, cancel));
  EXPECT_EQ(state_of(waiting), JobState::Cancelled);

  EXPECT_TRUE(tell(running, cancel));
  EXPECT_EQ(state_of(running), JobState::Stopping);
  EXPECT_FALSE(tell(running, resume));
  end_workers(running, ExitKind::Stopped);
  EXPECT_EQ(state_of(running), JobState::Cancelled);
  EXPECT_EQ(started_workers.size(), 1);
}

TEST_F(Jobs, ASuspendedOneGivesItsGpusBackUntilItIsResumed) {
  const JobId first = submit(job_spec("a"));
  const JobId second = submit(job_spec("b"));
  EXPECT_TRUE(tell(first, suspend));
  end_workers(first, ExitKind::Stopped);
  end_workers(second, ExitKind::Succeeded);
  EXPECT_EQ(state_of(first), JobState::Suspended);

  EXPECT_TRUE(tell(first, resume));
  EXPECT_EQ(state_of(first), JobState::Running);
  EXPECT_EQ(started_workers.back().attempt, 1);
  EXPECT_EQ(job(first).failures + job(first).evictions, 0);
}

TEST_F(Jobs, AResumeWhileItStopsRunsItAgain) {
  const JobId id = submit(job_spec("a"));
  EXPECT_TRUE(tell(id, suspend));
  EXPECT_TRUE(tell(id, resume));
  end_workers(id, ExitKind::Stopped);
  EXPECT_EQ(state_of(id), JobState::Running);
}

TEST_F(Jobs, OneRunsAfterAllThatItNames) {
  const JobId done = submit(job_spec("fetch", 0));
  end_workers(done, ExitKind::Succeeded);
  const JobId a = submit(job_spec("a", 0));
  const JobId b = submit(job_spec("b", 0));
  const JobId last = submit(job_spec("last"), kAda, {done, a, b, a});
  end_workers(a, ExitKind::Succeeded);
  EXPECT_EQ(reason(last), "runs after b, which has yet to succeed");
  end_workers(b, ExitKind::Succeeded);
  EXPECT_EQ(state_of(last), JobState::Running);
}

TEST_F(Jobs, AFailureRunsDownItsChainAndFailsLaterComersToo) {
  const JobId a = submit(job_spec("a"));
  const JobId b = submit(job_spec("b"), kAda, {a});
  const JobId c = submit(job_spec("c"), kAda, {a, b});
  const JobId d = submit(job_spec("d"), kAda, {c});
  EXPECT_TRUE(tell(b, cancel));
  EXPECT_THAT(job(c).reason, HasSubstr("after b, which was cancelled"));
  EXPECT_THAT(job(d).reason, HasSubstr("after c, which failed"));
  EXPECT_EQ(state_of(submit(job_spec("e"), kAda, {a, d})), JobState::Failed);
  end_workers(a, ExitKind::Succeeded);
  EXPECT_THAT(state.jobs, IsEmpty());
}

TEST_F(Jobs, AChainMayBeLongerThanTheStackIsDeep) {
  const JobId first = submit(job_spec("link"));
  JobSpec link = job_spec("link");
  link.after = {"link"};
  Predecessor last{first};
  happen([&](Step step) {
    for (int i = 0; i < 20'000; ++i) {
      last.id = control::submit(step, kAda, link, {&last, 1}).value();
    }
  });
  end_workers(first, ExitKind::Crashed);
  EXPECT_EQ(state_of(last.id), JobState::Failed);
}

// HAMi 812
TEST_F(Jobs, OneSubmittedWhileTheOnlyNodeIsDownRunsWhenItReturns) {
  disconnect(n1_.id);
  const JobId id = submit(job_spec("train"));
  EXPECT_EQ(state_of(id), JobState::Waiting);
  connect(n1_);
  EXPECT_EQ(state_of(id), JobState::Running);
}

TEST_F(Jobs, OneGoesToTheNodeThatHasItsVolume) {
  connect(node_with(2, 1));
  JobSpec reader = job_spec("reader");
  reader.workload.volumes = {{"/data", "corpus"}};
  const JobId filler = submit(job_spec("filler"));
  const JobId first = submit(reader);
  ready(worker(first));
  end_workers(first, ExitKind::Succeeded);
  end_workers(filler, ExitKind::Succeeded);
  EXPECT_EQ(last_run(submit(reader)).workers[0].node, last_run(first).workers[0].node);
}

}  // namespace
}  // namespace stoker::control
