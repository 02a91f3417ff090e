#include "roles/agent/gpu_monitor.h"

#include <gmock/gmock.h>

#include "roles/agent/gpu_test_bench.h"
#include "roles/agent/xids.h"

namespace stoker {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr pid_t kOwnPid = 100;

class GpuMonitorTest : public GpuBench {
 protected:
  void SetUp() override {
    GpuBench::SetUp();
    const GpuMonitor::Handlers handlers{
        [this](const GpuReadings& sent) { readings = sent; },
        [this](const KillReplica& kill) {
          events.push_back(fmt::format("kill {}: {}", kill.replica.value, kill.message));
        },
        [this](ReplicaId replica, const std::string& text) {
          events.push_back(fmt::format("note {}: {}", replica.value, text));
        }};
    monitor.emplace(loop, *driver, *health, *gate, inventory, handlers,
                    MonitorLimits{.period = 1h, .hung = {}});
  }

  void answer(Result<std::vector<GpuSample>> samples) {
    monitor->sample_now();
    std::exchange(driver->sampled, nullptr)(std::move(samples));
  }

  GpuReadings readings;
  std::optional<GpuMonitor> monitor;
};

TEST(XidTest, NoFaultThatAProgramCanCauseIsTheHardwares) {
  for (const int code : {8, 13, 31, 43, 45, 68, 94, 109, 0, 9999}) {
    EXPECT_NE(look_up_xid(code).kind, XidKind::Hardware) << code;
  }
  for (const int code : {46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 151, 155, 156, 158}) {
    EXPECT_EQ(look_up_xid(code).kind, XidKind::Hardware) << code;
    EXPECT_NE(look_up_xid(code).remedy, "") << code;
  }
}

TEST(ShareWatchdogTest, AReplicaOnAGpuThatItWasNotGivenIsAnOffender) {
  const std::vector<GpuUser> users{{{1}, {{.uuid = "GPU-own", .whole = true}}, {kOwnPid}},
                                   {{2}, {{.uuid = "GPU-other", .whole = true}}, {kOwnPid + 1}}};
  const GpuSample sample{{"GPU-other"}, {{kOwnPid, mebibytes(1)}, {kOwnPid + 1, gibibytes(1)}}};
  const std::vector<GrantUse> uses = attribute(sample, users).uses;
  ShareWatchdog watchdog([](const GrantUse&) { return gibibytes(1); });
  for (int strike = 1; strike < ShareWatchdog::kStrikes; ++strike) {
    EXPECT_THAT(watchdog.review(uses), IsEmpty());
  }
  const std::vector<GrantUse> offenders = watchdog.review(uses);
  ASSERT_EQ(offenders.size(), 1);
  EXPECT_EQ(offenders[0].replica, ReplicaId{1});
  EXPECT_THAT(explain_overuse(offenders[0]), HasSubstr("GPU-other, which it was not given"));
}

TEST_F(GpuMonitorTest, AFloodOfOneXidIsNotedOnceAndOnlyOnItsSlice) {
  monitor->watch({1}, {.gpus = {slice("1g.10gb", 0, 1)}}, {});
  monitor->watch({2}, {.gpus = {slice("1g.10gb", 1, 1)}}, {});
  monitor->watch({3}, {.gpus = {whole(1)}}, {});
  monitor->hear({gpu(0), 13, Slice{"1g.10gb", 1, 1}});
  monitor->hear({gpu(0), 13, Slice{"1g.10gb", 1, 1}});
  EXPECT_THAT(events, ElementsAre(AllOf(StartsWith("note 2"), HasSubstr("Xid 13"))));
}

TEST_F(GpuMonitorTest, Xid109EndsTheReplicaAndLeavesTheGpuToTheDriversAdvice) {
  monitor->watch({1}, {.gpus = {whole(0)}}, {});
  monitor->hear({gpu(0), 109});
  EXPECT_THAT(events, ElementsAre(StartsWith("note 1"), StartsWith("kill 1")));
  std::exchange(driver->sampled,
                nullptr)(std::vector{GpuSample{.reading = {gpu(0)}, .fault = "it needs a reset"}});
  EXPECT_THAT(events.back(), StartsWith("fault: it needs a reset"));
  EXPECT_EQ(readings.gpus.size(), 2);
}

TEST_F(GpuMonitorTest, OnlyADriverThatStaysHungIsAFault) {
  answer(fail(ErrorCode::Unavailable, "its library does not match the kernel's"));
  EXPECT_THAT(events, IsEmpty());
  EXPECT_EQ(readings.gpus.at(0).temperature_c, std::nullopt);
  answer(fail(ErrorCode::Timeout, "no answer"));
  EXPECT_THAT(events, ElementsAre(HasSubstr("has not answered"), HasSubstr("has not answered")));
}

TEST_F(GpuMonitorTest, NoScrubAheadOfNeedStarvesAProcessWhosePidSaysNothing) {
  for (NodeGpu& found : inventory.gpus) {
    found.gpu.simulated = false;
  }
  monitor.emplace(loop, *driver, *health, *gate, inventory, GpuMonitor::Handlers{[](const GpuReadings&) {}});
  gate->hold({1}, kAda, {.gpus = {whole(0)}});
  gate->hold({2}, kAda, {.gpus = {whole(1)}});
  gate->leave({1});

  answer(std::vector{GpuSample{.reading = {gpu(0)}, .processes = {{0, gibibytes(1)}}}});
  gate->obey({});

  run_until([this] { return !driver->jobs.empty(); });
  EXPECT_EQ(driver->finish(), "diagnose " + gpu(0));
}

TEST_F(GpuMonitorTest, SumsAReplicasProcessesAndLeavesTheRest) {
  const GpuSample sample{
      .reading = {gpu(0)},
      .processes = {{kOwnPid, gibibytes(1), 70}, {kOwnPid + 1, gibibytes(2), 60}, {7, gibibytes(5)}}};
  const GpuAttribution found =
      attribute(sample, {{{1}, {share(0)}, {kOwnPid, kOwnPid + 1}}, {{2}, {share(1)}, {8}}});
  EXPECT_THAT(use_by_replica(found.uses), ElementsAre(ReplicaGpuUse{{1}, gibibytes(3), 100}));
  ASSERT_EQ(found.others.size(), 1);
  EXPECT_EQ(found.others[0].pid, 7);
}

TEST_F(GpuMonitorTest, TheWatchdogForgivesStraySamplesAndWholeGpus) {
  ShareWatchdog watchdog([](const GrantUse& use) { return use.grant.memory; });
  const auto offenders = [&](int gib) {
    return watchdog.review({{{1}, share(0), gibibytes(gib)}, {{2}, whole(1), gibibytes(gib)}}).size();
  };
  std::vector<std::size_t> counts;
  for (const int gib : {5, 5, 4, 5, 5, 5}) {
    counts.push_back(offenders(gib));
  }
  EXPECT_THAT(counts, ElementsAre(0, 0, 0, 0, 0, 1));
}

TEST_F(GpuMonitorTest, InAContainerPidsCountOnlyOnceTheyAreSeenToUseCuda) {
  const Path process = folder.path() / std::to_string(kOwnPid);
  const std::vector samples{GpuSample{.processes = {{kOwnPid}}}};
  ASSERT_TRUE(make_folder(process));
  ASSERT_TRUE(replace_file(process / "maps", "/usr/lib/libc.so.6\n"));
  DriverPids pids(folder.path());
  EXPECT_FALSE(pids.usable({}));
  EXPECT_FALSE(pids.usable(samples));
  ASSERT_TRUE(replace_file(process / "maps", "/usr/lib/libcuda.so.580.95.05\n"));
  EXPECT_TRUE(pids.usable(samples));
}

}  // namespace
}  // namespace stoker
