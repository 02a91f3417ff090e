#include "platform/store/job_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "platform/store/account_store.h"
#include "platform/store/control_store.h"
#include "platform/store/log_store.h"
#include "platform/store/migrations.h"

namespace stoker::store {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using testing::SizeIs;

constexpr TenantId kAda{1};
constexpr TenantId kBob{2};

Job job(std::int64_t id, const std::string& name = "train") {
  const JobSpec spec{.name = name, .workload = {.command = {"train"}}};
  return {.id = {id}, .tenant = kAda, .number = id, .spec = std::make_shared<JobSpec>(spec), .version = 1};
}

Job array(std::int64_t id) {
  Job made = job(id, "sweep");
  made.tally.emplace();
  return made;
}

Job element(Job of, int index) {
  of.array = std::exchange(of.id, JobId{1000 + index});
  of.array_index = index;
  of.tally.reset();
  return of;
}

Job in_state(Job changed, JobState state) {
  changed.state = state;
  ++changed.version;
  return changed;
}

Run run_of(JobId id, int attempt) {
  return {.tenant = kAda, .job = id, .attempt = attempt, .workers = {{ReplicaId{7}}, {ReplicaId{8}}}};
}

class JobStore : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(migrate(database_, migrations().first(1)));
    ASSERT_TRUE(database_.run_script(
        "INSERT INTO tenants VALUES (1, 'ada', 0), (2, 'bob', 1);"
        "INSERT INTO endpoints VALUES (500, 1, 'model', 0, 0);"
        "INSERT INTO log_lines VALUES (1, 500, 70, 9, 1, 5, 'build', 'stderr', 'from before')"));
    ASSERT_EQ(migrate(database_, migrations()), Result<>());
  }

  void save(const std::vector<Record>& records) { EXPECT_EQ(commit(database_, records), Result<>()); }
  void print(JobId id, std::size_t count) {
    const std::vector<LogLine> lines(count, {.text = std::string(36, 'x')});
    EXPECT_TRUE(append_log(database_, kAda, as_owner(id), SandboxId{}, lines));
  }
  std::vector<LogLine> log_of(std::int64_t owner) {
    return read_log(database_, kAda, {owner}, 0, 100).value();
  }
  StoredState loaded() {
    StoredState state;
    EXPECT_EQ(load_jobs(database_, state), Result<>());
    return state;
  }

  TempFolder folder_ = TempFolder::make().value();
  Database database_ = Database::open(folder_.path() / "test.db").value();
};

TEST_F(JobStore, TheMigrationKeepsAnEndpointsLogWhichStillGoesWithIt) {
  const LogLine line = log_of(500).at(0);
  EXPECT_EQ(std::tuple(line.number, line.time, line.origin, line.stream, line.text),
            std::tuple(70, Time(5us), "build", LogStream::Stderr, "from before"));
  save({DeletedEndpoint{kAda, {500}}});
  EXPECT_THAT(log_of(500), IsEmpty());
}

TEST_F(JobStore, ARestartLoadsWhatHasNotEnded) {
  save({array(1), element(array(1), 0), job(2), in_state(job(2), JobState::Succeeded), run_of({1000}, 0),
        ChangedWorker{{1000}, 0, 1, {.id = {8}, .pid = 42}}, RecentUse{kAda, 1.25, Time(9s)}});
  const StoredState state = loaded();
  ASSERT_THAT(state.jobs, SizeIs(2));
  EXPECT_EQ(*state.jobs[0].spec, *array(1).spec);
  EXPECT_EQ(state.jobs[1].spec, state.jobs[0].spec);
  EXPECT_THAT(state.runs.at(0).workers, ElementsAre(Field(&Worker::pid, 0), Field(&Worker::pid, 42)));
  EXPECT_EQ(state.last_job_number, 2);
  EXPECT_EQ(state.recent_use.at(0).gpus, 1.25);
}

TEST_F(JobStore, ANameMeansTheLatestAndListsLeaveOutElements) {
  save({job(1), job(2), array(3), element(array(3), 4), in_state(job(1), JobState::Failed)});
  EXPECT_EQ(latest_job(database_, kAda, "train")->value().id, JobId{2});
  EXPECT_EQ(latest_job(database_, kAda, "sweep")->value().id, JobId{3});
  EXPECT_EQ(name_of(find_element(database_, array(3), 4)->value()), "sweep.4");
  EXPECT_THAT(list_jobs(database_, kAda, {}, 2).value(),
              ElementsAre(Field(&Job::id, JobId{3}), Field(&Job::id, JobId{2})));
  EXPECT_THAT(list_jobs(database_, kAda, JobState::Failed, 9).value(),
              ElementsAre(Field(&Job::id, JobId{1})));
  EXPECT_THAT(job_names(database_, kAda, 9).value(), ElementsAre("sweep", "train"));
}

TEST_F(JobStore, AnotherTenantFindsNothing) {
  save({job(1), run_of({1}, 0)});
  EXPECT_FALSE(find_job(database_, kBob, {1}).value());
  EXPECT_FALSE(latest_job(database_, kBob, "train").value());
  EXPECT_THAT(list_jobs(database_, kBob, {}, 9).value(), IsEmpty());
  EXPECT_THAT(runs_of(database_, kBob, {1}).value(), IsEmpty());
}

TEST_F(JobStore, ADeletedTenantsJobsGoWithAllTheyHave) {
  Job bobs = job(3);
  bobs.tenant = kBob;
  save({array(1), element(array(1), 0), run_of({1000}, 0), job(2), in_state(job(2), JobState::Failed), bobs});
  ASSERT_EQ(remove_tenant(database_, kAda, Time(1s)), Result<>());
  const auto counts =
      database_.run("SELECT (SELECT COUNT(*) FROM jobs), (SELECT COUNT(*) FROM runs), COUNT(*) FROM workers")
          .value()
          .at(0);
  EXPECT_EQ(std::tuple(counts[0].number(), counts[1].number(), counts[2].number()), std::tuple(1, 0, 0));
  EXPECT_TRUE(find_job(database_, kBob, {3}).value());
}

TEST_F(JobStore, AFinalStateIsFinal) {
  save({job(1), in_state(job(1), JobState::Cancelled), in_state(job(1), JobState::Succeeded), job(1)});
  EXPECT_EQ(find_job(database_, kAda, {1})->value().state, JobState::Cancelled);
}

TEST_F(JobStore, OnlyTheLatestRunsAreKept) {
  save({job(1)});
  for (int attempt = 0; attempt < kRunsKept + 3; ++attempt) {
    save({run_of({1}, attempt)});
  }
  EXPECT_THAT(runs_of(database_, kAda, {1}).value(), SizeIs(kRunsKept));
  EXPECT_EQ(database_.run("SELECT COUNT(*) FROM workers")->at(0)[0].number(), 2 * kRunsKept);
}

TEST_F(JobStore, OldLogsAreShortenedAndOldJobsGoWithAllTheyHave) {
  const JobHistory kept{.jobs = 2, .whole_logs = 1, .log_end = {200}};
  const auto end = [&](const Job& ending) {
    EXPECT_EQ(write(database_, in_state(ending, JobState::Succeeded), kept), Result<>());
  };
  save({job(9, "waits"), array(1), element(array(1), 0), run_of({1000}, 0), job(2), job(3)});
  print({1}, 10);
  print({1000}, 10);
  end(element(array(1), 0));
  end(array(1));
  EXPECT_THAT(log_of(1), SizeIs(10));
  end(job(2));
  EXPECT_THAT(log_of(1), SizeIs(2));
  end(job(3));
  EXPECT_THAT(list_jobs(database_, kAda, {}, 9).value(), SizeIs(3));
  EXPECT_THAT(log_of(1), IsEmpty());
  EXPECT_THAT(log_of(1000), IsEmpty());
  EXPECT_THAT(runs_of(database_, kAda, {1000}).value(), IsEmpty());
}

}  // namespace
}  // namespace stoker::store
