#include "core/control/arrays.h"

#include "core/control/test_rig.h"

namespace stoker::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Arrays : public Story<4> {
 protected:
  JobId sweep(int count, std::optional<int> parallelism, const std::vector<JobId>& after = {}) {
    JobSpec spec = job_spec("sweep");
    spec.array = {count, parallelism};
    return submit(spec, kAda, after);
  }
  JobId element(JobId array, int index) const { return state.jobs.at(array).elements.at(index); }
  std::set<int> running(JobId array) const {
    std::set<int> indexes;
    for (const auto& [index, id] : state.jobs.at(array).elements) {
      if (state_of(id) == JobState::Running) {
        indexes.insert(index);
      }
    }
    return indexes;
  }
  void stop_all() {
    for (const ReplicaId id : std::exchange(stopped, {})) {
      end(id, ExitKind::Stopped);
    }
  }
};

TEST_F(Arrays, ItRunsInOrderWithinItsParallelism) {
  const JobId id = sweep(3, 2);
  const JobId report = submit(job_spec("report"), kAda, {id});
  EXPECT_THAT(running(id), ElementsAre(0, 1));
  end_workers(element(id, 1), ExitKind::Succeeded);
  EXPECT_THAT(running(id), ElementsAre(0, 2));
  EXPECT_EQ(started_workers.back().array_index, 2);
  end_workers(element(id, 0), ExitKind::Succeeded);
  end_workers(element(id, 2), ExitKind::Succeeded);
  EXPECT_EQ(state_of(id), JobState::Succeeded);
  EXPECT_EQ(state_of(report), JobState::Running);
}

TEST_F(Arrays, ALargeOneMakesFewElementsWhichShareItsSpec) {
  const JobId id = sweep(kMaxArrayCount, std::nullopt);
  EXPECT_THAT(running(id), ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(job(id).tally->made, 4 + kMaxElementsWaiting);
  EXPECT_EQ(job(element(id, 9)).spec, job(id).spec);
}

TEST_F(Arrays, ItFailsIfAnElementDidOnceTheRestHaveRun) {
  const JobId id = sweep(2, 1);
  end_workers(element(id, 0), ExitKind::Crashed);
  EXPECT_EQ(state_of(id), JobState::Running);
  end_workers(element(id, 1), ExitKind::Succeeded);
  EXPECT_EQ(state_of(id), JobState::Failed);
  EXPECT_EQ(job(id).exit_code, 3);
  EXPECT_EQ(job(id).failures, 1);
  EXPECT_THAT(job(id).reason, HasSubstr(fmt::format("1 of its 2 elements failed; `stoker logs {}.0`", id)));
}

TEST_F(Arrays, ACancelReachesElementsThatRunWaitOrAreNotMade) {
  const JobId id = sweep(1000, std::nullopt);
  EXPECT_TRUE(tell(id, cancel));
  EXPECT_EQ(state_of(id), JobState::Stopping);
  stop_all();
  EXPECT_EQ(state_of(id), JobState::Cancelled);
  EXPECT_EQ(job(id).tally->cancelled, 1000);
  EXPECT_THAT(state.jobs, IsEmpty());
}

TEST_F(Arrays, SuspendAndResumeActOnAllOfIt) {
  const JobId id = sweep(10, 6);
  EXPECT_TRUE(tell(id, suspend));
  stop_all();
  EXPECT_EQ(state_of(id), JobState::Suspended);
  EXPECT_FALSE(tell(element(id, 0), resume));
  EXPECT_THAT(processes, IsEmpty());
  EXPECT_TRUE(tell(id, resume));
  EXPECT_THAT(running(id), ElementsAre(0, 1, 2, 3));
}

TEST_F(Arrays, ItMakesNothingUntilTheJobBeforeItHasSucceeded) {
  const JobId before = submit(job_spec("prepare"));
  const JobId id = sweep(5, 1, {before});
  EXPECT_EQ(job(id).tally->made, 0);
  end_workers(before, ExitKind::Succeeded);
  EXPECT_THAT(running(id), ElementsAre(0));
}

TEST_F(Arrays, ARestartLosesAndRepeatsNoElement) {
  const JobId id = sweep(3, 1);
  end_workers(element(id, 0), ExitKind::Succeeded);
  restart_server();
  connect(n1_);
  end_workers(element(id, 1), ExitKind::Succeeded);
  end_workers(element(id, 2), ExitKind::Succeeded);
  EXPECT_EQ(state_of(id), JobState::Succeeded);
  EXPECT_EQ(started_workers.size(), 3);
}

}  // namespace
}  // namespace stoker::control
