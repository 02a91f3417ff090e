#include "core/control/gpus.h"

#include "core/control/test_rig.h"

namespace stoker::control {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Gpus : public Story<2> {
 protected:
  void fail_gpu(const std::string& uuid) {
    happen([&](Step step) { gpu_fault_reported(step, n1_.id, {uuid, "Xid 79", now}); });
  }
  void read(const GpuReading& reading) {
    happen([&](Step step) { gpu_readings_reported(step, n1_.id, {{reading}}); });
  }
  int gpu_of(JobId id) const { return last_run(id).workers.at(0).allocation.gpus.at(0).index; }

  // Of a job that then ends.
  int next_gpu(const GpuRequest& request = {.count = 1}) {
    JobSpec spec = job_spec("probe");
    spec.workload.resources.gpu = request;
    const JobId id = submit(spec);
    end_workers(id, ExitKind::Succeeded);
    return gpu_of(id);
  }
};

TEST_F(Gpus, AFaultMovesAJobWithoutUsingARetryEvenIfItsWorkerFailedFirst) {
  connect(node_with(2, 1));
  const JobId id = submit(job_spec("train", 1, 2));
  const Worker first = last_run(id).workers.at(0);
  end(first.id, ExitKind::Crashed);
  fail_gpu(last_run(id).workers.at(1).allocation.gpus.at(0).uuid);
  end_workers(id, ExitKind::Stopped);
  EXPECT_EQ(state_of(id), JobState::Running);
  EXPECT_EQ(job(id).failures, 0);
  EXPECT_THAT(store.runs.at(id).front().reason, HasSubstr("was quarantined: Xid 79"));
}

TEST_F(Gpus, AReplicaIsReplacedAtOnceAndIsNotParked) {
  EndpointSpec spec = endpoint_spec("a", 1);
  spec.scale = {.min_replicas = 1, .park = true};
  const ReplicaId id = serve(spec);
  load("a", 0, {{id, 1}});
  fail_gpu("GPU-1-0");
  EXPECT_EQ(processes.at(started.back()).allocation.gpus.at(0).index, 1);
  wait(kEvictionDrain);
  EXPECT_THAT(stopped, ElementsAre(id));
  end(id, ExitKind::Stopped);
  EXPECT_THAT(store.last_exit.message, HasSubstr("was quarantined: Xid 79"));
}

TEST_F(Gpus, AQuarantineOutlastsRestartsAndTheGpusAbsenceUntilItIsReleased) {
  fail_gpu("GPU-1-0");
  const JobId id = submit(job_spec("both", 2));
  EXPECT_THAT(reason(id), HasSubstr("GPU 0 of node n1 is quarantined"));
  connect(node_with(1, 0));
  EXPECT_EQ(find_gpu(state, "GPU-1-0").value().node, n1_.id);
  restart_server();
  connect(n1_);
  EXPECT_THAT(orders.at(n1_.id).quarantined, ElementsAre("GPU-1-0"));
  EXPECT_EQ(state_of(id), JobState::Waiting);
  EXPECT_EQ(next_gpu(), 1);

  happen([&](Step step) { release_gpu(step, find_gpu(state, "n1:0").value()); });
  EXPECT_EQ(state_of(id), JobState::Running);
  EXPECT_THAT(orders.at(n1_.id).quarantined, IsEmpty());
  EXPECT_THAT(store.quarantines, IsEmpty());
}

TEST_F(Gpus, AFaultInAHelloCountsBeforeAnythingIsPlaced) {
  disconnect(n1_.id);
  const JobId id = submit(job_spec("train"));
  happen([&](Step step) { node_connected(step, n1_, {}, {}, {{"GPU-1-0", "Xid 79", now}}); });
  EXPECT_EQ(gpu_of(id), 1);
}

TEST_F(Gpus, ANodeCannotQuarantineAnothersGpu) {
  connect(node_with(2, 1));
  fail_gpu("GPU-2-0");
  EXPECT_THAT(state.quarantines, IsEmpty());
}

TEST_F(Gpus, PlacementAvoidsAStrainedGpuWhileItIsSo) {
  for (GpuReading reading :
       {GpuReading{.throttles = {{Throttle::Thermal}}}, GpuReading{.compute_pct = 95},
        GpuReading{.memory_bandwidth_pct = 95}, GpuReading{.foreign_memory = gibibytes(8)}}) {
    reading.uuid = "GPU-1-0";
    read(reading);
    EXPECT_EQ(next_gpu(), 1);
    EXPECT_EQ(next_gpu({.count = 1, .memory = gibibytes(1)}), 1);
    read({.uuid = "GPU-1-0", .compute_pct = 50, .throttles = {{Throttle::PowerCap}}});
    EXPECT_EQ(next_gpu(), 0);
  }
}

TEST_F(Gpus, AStrainedGpuIsStillUsedWhenNoOtherIsFree) {
  read({.uuid = "GPU-1-0", .compute_pct = 100});
  EXPECT_EQ(state_of(submit(job_spec("both", 2))), JobState::Running);
}

TEST_F(Gpus, SeveralGpusAreChosenAroundAStrainedOne) {
  connect(node_with(1, 3));
  read({.uuid = "GPU-1-0", .compute_pct = 100});
  EXPECT_EQ(next_gpu({.count = 2}), 1);
}

TEST_F(Gpus, ANameThatIsUnknownOrAmbiguousIsRefused) {
  EXPECT_THAT(find_gpu(state, "n1:2").error().message, HasSubstr("NODE:INDEX"));
  EXPECT_THAT(find_gpu(state, "GPU-1").error().message, HasSubstr("2 GPUs"));
  EXPECT_FALSE(find_gpu(state, "1"));
  EXPECT_FALSE(find_gpu(state, ""));
}

// GPU 0 is in MIG mode, and GPU 1 is not.
class MigModes : public Gpus {
 protected:
  MigModes() {
    for (Gpu& gpu : node_.gpus) {
      gpu.mig_profiles = {{"1g.12gb", gibibytes(12), 1, 1, {0, 1}, 2},
                          {"2g.24gb", gibibytes(24), 2, 2, {0}, 1}};
      gpu.mig_mode = gpu.index == 0 ? MigMode::On : MigMode::Off;
    }
    connect(node_);
  }

  void opt_in() {
    happen([](Step step) { set_settings(step, {.pools = {{"default", {.change_mig_mode = true}}}}); });
  }
  Result<JobId> try_slice(const std::string& profile) {
    JobSpec spec = job_spec("slice");
    spec.workload.resources.gpu.mig = profile;
    return try_submit(spec);
  }

  Node node_ = n1_;
};

TEST_F(MigModes, WithoutLeaveEachGpuKeepsItsMode) {
  EXPECT_EQ(gpu_of(try_slice("2g.24gb").value()), 0);
  EXPECT_EQ(state_of(try_slice("1g.12gb").value()), JobState::Waiting);
  EXPECT_EQ(next_gpu(), 1);
  EXPECT_THAT(try_submit(job_spec("both", 2)).error().message, HasSubstr("--change-mig-mode"));
  EXPECT_FALSE(orders.at(n1_.id).change_mig_mode);
}

TEST_F(MigModes, WithLeaveAModeChangesOnlyIfItMustAndOnceTheGpuIsDrained) {
  opt_in();
  EXPECT_TRUE(orders.at(n1_.id).change_mig_mode);
  EXPECT_EQ(next_gpu(), 1);
  const JobId slice = try_slice("1g.12gb").value();
  EXPECT_EQ(gpu_of(slice), 0);
  const JobId both = submit(job_spec("both", 2));
  EXPECT_EQ(state_of(both), JobState::Waiting);
  end_workers(slice, ExitKind::Succeeded);
  EXPECT_EQ(state_of(both), JobState::Running);
}

TEST_F(MigModes, ASliceThatItsNodeCouldNotCutIsNotPlannedUntilItCan) {
  const JobId id = try_slice("2g.24gb").value();
  for (const int instances : {0, 1}) {
    node_.gpus[0].mig_profiles[1].max_instances = instances;
    happen([&](Step step) { node_changed(step, node_); });
    if (instances == 0) {
      end_workers(id, ExitKind::Lost);
    }
    wait(1h);
    EXPECT_EQ(state_of(id), instances == 0 ? JobState::Waiting : JobState::Running);
  }
}

TEST_F(MigModes, AModeThatWouldNotChangeIsNotPlannedAgain) {
  opt_in();
  try_slice("2g.24gb").value();
  const JobId second = try_slice("2g.24gb").value();
  node_.gpus[1].mig_mode_stuck = "it needs a reset";
  happen([&](Step step) { node_changed(step, node_); });
  end_workers(second, ExitKind::Lost);
  wait(1h);
  EXPECT_EQ(state_of(second), JobState::Waiting);
}

}  // namespace
}  // namespace stoker::control
