#include "platform/gpu/driver.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>

#include "base/text.h"
#include "platform/gpu/helper_process.h"
#include "platform/gpu/probe.h"
#include "platform/gpu/test_machine.h"
#include "platform/os/process.h"

namespace stoker {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;
using testing::SizeIs;

const Slice kSmall{"1g.10gb", 2, 1};
const Slice kHalf{"3g.40gb", 4, 4};

class DriverTest : public GpuMachineTest {
 protected:
  Result<std::vector<GpuSample>> sample() {
    return wait_for<std::vector<GpuSample>>(loop, [&](auto done) { driver->sample(std::move(done)); });
  }
  GpuSample sample_of(int gpu) { return sample().value().at(gpu); }

  Result<> diagnose(const std::string& device) {
    return wait_for<void>(loop, [&](auto done) { errand = driver->diagnose(device, std::move(done)); });
  }
  Result<Bytes> scrub(const std::string& device) {
    return wait_for<Bytes>(loop, [&](auto done) { errand = driver->scrub(device, std::move(done)); });
  }
  Result<CutSlice> cut(const Slice& slice) {
    return wait_for<CutSlice>(loop, [&](auto done) { driver->cut(uuid(0), slice, std::move(done)); });
  }
  Result<> destroy(const Slice& slice) {
    return wait_for<void>(loop, [&](auto done) { driver->destroy(uuid(0), slice, std::move(done)); });
  }
  Result<NodeGpu> set_mode(bool on) {
    return wait_for<NodeGpu>(loop, [&](auto done) { driver->set_mig_mode(uuid(0), on, std::move(done)); });
  }

  // It holds all the memory until it is cancelled.
  void begin_endless_scrub(const std::string& device) {
    ask("hang('cuCtxSynchronize')");
    errand = driver->scrub(device, [this](Result<Bytes> result) { scrubbed = std::move(result); });
    wait_until([&] { return ask("hanging('cuCtxSynchronize')") == "1"; });
  }

  // The helpers, and the fake's daemon.
  static std::vector<pid_t> children() {
    std::vector<pid_t> pids;
    const std::string listed = read_file("/proc/thread-self/children").value();
    for (const std::string_view pid : split(listed, ' ')) {
      pids.push_back(static_cast<pid_t>(parse_integer(pid).value()));
    }
    return pids;
  }

  std::optional<Result<Bytes>> scrubbed;
  std::unique_ptr<GpuDriver::Errand> errand;
};

TEST_F(DriverTest, ReadsEveryFigureOnNewAndOldDrivers) {
  for (const char* version : {"580.95.05", "470.57.02"}) {
    open(fmt::format("driver='{}'", version));
    ask("set(0, utilization=71, memory_utilization=32, encoder=5, decoder=6, temperature=88, "
        "power_mw=250000, "
        "power_limit_mw=400000, sm_clock=1200, throttle_reasons=0x45)");

    EXPECT_EQ(sample_of(0).reading,
              (GpuReading{.uuid = uuid(0),
                          .compute_pct = 71,
                          .memory_bandwidth_pct = 32,
                          .encoder_pct = 5,
                          .decoder_pct = 6,
                          .memory_used = Bytes{},
                          .temperature_c = 88,
                          .power_mw = 250000,
                          .power_limit_mw = 400000,
                          .sm_clock_mhz = 1200,
                          .throttles = std::vector{Throttle::PowerCap, Throttle::Thermal}}))
        << version;
  }
}

TEST_F(DriverTest, AFigureThatIsUnsupportedOrFailsIsAbsent) {
  open("mig=[0], without=['nvmlDeviceGetClockInfo']");
  ask("fail('nvmlDeviceGetPowerUsage', 999)");

  const GpuSample found = sample_of(0);

  for (const std::optional<int>& figure : {found.reading.compute_pct, found.reading.memory_bandwidth_pct,
                                           found.reading.encoder_pct, found.reading.sm_clock_mhz}) {
    EXPECT_EQ(figure, std::nullopt);
  }
  EXPECT_EQ(found.reading.power_mw, std::nullopt);
  EXPECT_NE(found.reading.temperature_c, std::nullopt);
  EXPECT_EQ(found.fault, std::nullopt);
}

TEST_F(DriverTest, HopperGivesItsUseAndTrueBandwidthUnderMig) {
  open("model='H100', mig=[0]");
  ask("set(0, utilization=80, dram_activity=37)");
  GpuReading reading;

  wait_until([&] {
    reading = sample_of(0).reading;
    return reading.memory_bandwidth_pct.has_value();
  });

  EXPECT_EQ(reading.memory_bandwidth_pct, 37);
  EXPECT_EQ(reading.compute_pct, 80);
}

TEST_F(DriverTest, ListsProcessesOnGpusAndSlices) {
  open("gpus=2, memory_mib=512, mig=[0]");
  const std::string slice = cut(kHalf).value().uuid;

  for (const int gpu : {0, 1}) {
    occupy(gpu, gpu == 0 ? slice : uuid(1));
    const std::vector<GpuProcess> processes = sample_of(gpu).processes;

    ASSERT_THAT(processes, SizeIs(1));
    EXPECT_EQ(ask(fmt::format("processes({})", gpu)),
              fmt::format(R"({{"{}": {}}})", processes[0].pid, processes[0].memory.value));
    EXPECT_EQ(processes[0].compute_pct.has_value(), gpu == 1);
    vacate(gpu);
  }
}

TEST_F(DriverTest, PollingFindsFaultsButAPendingRemapIsNone) {
  open("gpus=2");
  ask("set(0, remap_pending=1)");
  EXPECT_EQ(sample_of(0).fault, std::nullopt);
  ask("set(0, recovery_action=4)");
  EXPECT_EQ(sample_of(0).fault, std::nullopt);
  ask("set(0, recovery_action=1)");
  EXPECT_THAT(sample_of(0).fault, Optional(HasSubstr("advises a reset")));
  ask("set(0, recovery_action=2)");
  EXPECT_THAT(sample_of(0).fault, Optional(HasSubstr("reboot")));
  ask("set(0, recovery_action=0, remap_failed=1)");
  EXPECT_THAT(sample_of(0).fault, Optional(HasSubstr("remap")));
  ask("lose(0)");
  EXPECT_THAT(sample_of(0).fault, Optional(HasSubstr("lost")));
  EXPECT_EQ(sample_of(1).fault, std::nullopt);
}

TEST_F(DriverTest, AGpuThatIsLostBeforeItsHelperStartsIsAFault) {
  open("gpus=2");
  ask("lose(0)");

  EXPECT_THAT(sample_of(0).fault, Optional(HasSubstr("lost")));
  EXPECT_EQ(sample_of(1).fault, std::nullopt);
}

TEST_F(DriverTest, UnknownErrorsMeanALostGpuOnlyIfTheyLast) {
  for (const char* call : {"nvmlDeviceGetHandleByIndex", "nvmlDeviceGetMemoryInfo"}) {
    open("");
    ask(fmt::format("fail('{}', 999)", call));

    EXPECT_THAT(failure_of(sample()), HasSubstr("NVML error 999"));
    wait_until([&] { return sample().has_value(); });
    EXPECT_THAT(sample_of(0).fault, Optional(HasSubstr("lost")));

    ask(fmt::format("heal('{}')", call));
    EXPECT_EQ(sample_of(0).fault, std::nullopt);
  }
}

TEST_F(DriverTest, AnXidNamesItsGpuAndItsSlice) {
  open("gpus=2, mig=[0]");
  ASSERT_TRUE(cut(kSmall));
  ASSERT_TRUE(sample());
  const std::string listed = ask("slices(0)");
  const int instance = std::stoi(listed.substr(listed.find(R"("id": )") + 6));

  ask("xid(1, 31)");
  wait_until([&] { return xids.size() == 1; });
  ask(fmt::format("xid(0, 94, {})", instance));
  wait_until([&] { return xids.size() == 2; });

  EXPECT_EQ(std::tie(xids[0].uuid, xids[0].xid, xids[0].slice),
            std::make_tuple(uuid(1), 31, std::optional<Slice>()));
  EXPECT_EQ(std::tie(xids[1].uuid, xids[1].xid, xids[1].slice),
            std::make_tuple(uuid(0), 94, std::optional(kSmall)));
}

TEST_F(DriverTest, AGpuThatHangsHidesNoOtherAndIsBlamedAlone) {
  places.limits.call = kHangLimit;
  places.limits.sample = 100ms;
  open("gpus=2, model='L40S'");
  ask("hang('nvmlDeviceGetPowerUsage', gpu=0)");
  std::vector<GpuSample> samples;

  wait_until([&] {
    samples = sample().value();
    EXPECT_EQ(samples.back().reading.uuid, uuid(1));
    return samples.size() == 2;
  });

  EXPECT_THAT(samples[0].fault, Optional(HasSubstr("hangs")));
  EXPECT_EQ(samples[1].fault, std::nullopt);
  ask("heal('nvmlDeviceGetPowerUsage')");
  wait_until([&] { return sample().value().front().reading.uuid == uuid(0) && !sample_of(0).fault; });
}

TEST_F(DriverTest, ADriverThatHangsGetsNoGpuBlamed) {
  open("gpus=2, model='L40S'");
  inventory.places.limits.call = 1s;
  driver = GpuDriver::open(loop, inventory, [](const XidEvent& /*event*/) {});
  ask("hang('nvmlDeviceGetPowerUsage')");

  wait_until([&] {
    EXPECT_THAT(failure_of(sample()), HasSubstr("did not answer"));
    return std::stoi(ask("calls('nvmlDeviceGetPowerUsage')")) >= 6;
  });

  ask("heal('nvmlDeviceGetPowerUsage')");
  wait_until([&] {
    const std::vector<GpuSample> samples = sample().value_or(std::vector<GpuSample>());
    EXPECT_THAT(samples, testing::Each(testing::Field(&GpuSample::fault, std::nullopt)));
    return samples.size() == 2;
  });
}

TEST_F(DriverTest, AHelperThatDiesIsReplacedAndAHungOneGoesWithTheDriver) {
  open("");
  const std::vector<pid_t> before = children();
  ASSERT_TRUE(sample());

  ASSERT_THAT(children(), SizeIs(before.size() + 1));
  kill(children().back(), SIGKILL);
  wait_until([&] { return children() == before; });
  wait_until([&] { return sample().has_value(); });

  ask("hang('nvmlDeviceGetPowerUsage')");
  driver->sample([](const auto& /*samples*/) { ADD_FAILURE() << "the driver is gone"; });
  wait_until([&] { return ask("hanging('nvmlDeviceGetPowerUsage')") == "1"; });
  driver.reset();
  wait_until([&] { return ask("hanging('nvmlDeviceGetPowerUsage')") == "0"; });
}

TEST_F(DriverTest, AHungHelperEndsWhenItsAgentIsKilled) {
  plug_in("");
  ask("hang('nvmlInit')");
  const std::string script =
      fmt::format("LD_LIBRARY_PATH={} exec {} gpu-helper discover", machine->lib(), own_executable());
  const pid_t agent = spawn({"/bin/sh", {"sh", "-c", script}}).value();
  wait_until([&] { return ask("hanging('nvmlInit')") == "1"; });

  kill(agent, SIGKILL);
  wait_for_exit(agent);

  wait_until([&] { return ask("hanging('nvmlInit')") == "0"; });
}

// No signal can be ignored here, so the reaper is given something that merely never says that it has exited.
TEST_F(DriverTest, NoMoreHelpersStartOnceSeveralCannotDie) {
  plug_in("gpus=2");
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Fd silent(ends[0]);
  const Fd open_end(ends[1]);
  HelperReaper reaper(loop, 1ms);
  for (int count = 0; count < HelperReaper::kMaxStuck; ++count) {
    reaper.end(0, getpid(), Fd(dup(silent.get())), [](bool is_gone) { EXPECT_FALSE(is_gone); });
  }
  wait_until([&] { return reaper.stuck(0) == HelperReaper::kMaxStuck; });
  const auto describe = [&](int gpu) {
    Helper helper(loop, reaper, places, gpu, "");
    return wait_for<helper::Described>(
        loop, [&](auto done) { helper.ask(helper::Describe{}, kWaitLimit, std::move(done)); });
  };

  EXPECT_THAT(failure_of(describe(0)), HasSubstr("reboot"));
  EXPECT_TRUE(describe(1));
}

TEST_F(DriverTest, ADiagnosticBlamesTheHardwareOnlyForItsOwnFaults) {
  open("gpus=2");
  ask("corrupt(1)");
  EXPECT_TRUE(diagnose(uuid(0)));
  EXPECT_EQ(diagnose(uuid(1)).error().code, ErrorCode::Internal);

  ask("fail('cuMemcpyDtoH', 214, times=1)");
  EXPECT_EQ(diagnose(uuid(0)).error().code, ErrorCode::Internal);
  for (const char* busy : {"'cuMemAlloc', 2", "'cuInit', 802", "'cuDevicePrimaryCtxRetain', 46"}) {
    ask(fmt::format("fail({}, times=1)", busy));
    EXPECT_EQ(diagnose(uuid(0)).error().code, ErrorCode::Conflict) << busy;
  }
  for (const char* software : {"'cuInit', 803", "'cuMemcpyHtoD', 304", "'cuMemsetD8', 801"}) {
    ask(fmt::format("fail({}, times=1)", software));
    EXPECT_EQ(diagnose(uuid(0)).error().code, ErrorCode::Unavailable) << software;
  }
  EXPECT_EQ(diagnose("GPU-other").error().code, ErrorCode::NotFound);
}

TEST_F(DriverTest, ADiagnosticThatHangsTimesOutAndLetsGo) {
  places.limits.errand = 500ms;
  open("");
  ask("hang('cuCtxSynchronize')");

  EXPECT_EQ(diagnose(uuid(0)).error().code, ErrorCode::Timeout);
  EXPECT_EQ(ask("used(0)"), "0");
}

TEST_F(DriverTest, AScrubOverwritesAllFreeMemoryAndKeepsNone) {
  open("memory_mib=150, context_mib=16");

  EXPECT_EQ(scrub(uuid(0)).value(), mebibytes(150 - 16));
  EXPECT_EQ(ask("used(0)"), "0");
  EXPECT_EQ(ask("calls('cuMemsetD8')"), "3") << "128, 4 and 2 MiB";
}

TEST_F(DriverTest, AScrubTakesMemoryThatComesFreeAfterItHasLooked) {
  open("memory_mib=150, context_mib=16");
  ask("fail('cuMemAlloc', 2, times=19)");  // every size from 1 GiB down to 4 KiB

  EXPECT_EQ(scrub(uuid(0)).value(), mebibytes(150 - 16));
}

TEST_F(DriverTest, AScrubIsNoForeignProcessAndLetsGoWhenCancelled) {
  open("memory_mib=128");
  begin_endless_scrub(uuid(0));
  EXPECT_EQ(sample_of(0).reading.memory_used, mebibytes(128));
  EXPECT_THAT(sample_of(0).processes, IsEmpty());

  errand.reset();

  wait_until([&] { return scrubbed.has_value(); });
  EXPECT_THAT(failure_of(*scrubbed), HasSubstr("cancelled"));
  EXPECT_EQ(ask("used(0)"), "0");
}

TEST_F(DriverTest, CutsASliceThatCudaCanUseAndDestroysIt) {
  open("mig=[0], minors=[3]");

  const CutSlice half = cut(kHalf).value();

  EXPECT_THAT(slices_on(0), ElementsAre("3g.40gb@4"));
  EXPECT_THAT(ask("slices(0)"), HasSubstr(half.uuid));
  ASSERT_THAT(half.devices, SizeIs(2));
  const std::string table = read_file(machine->mig_minors()).value();
  const auto number = [](const DeviceNode& device) { return device.path.substr(device.path.rfind('p') + 1); };
  EXPECT_THAT(table,
              testing::ContainsRegex(fmt::format("gpu3/gi[0-9]+/access {}\ngpu3/gi[0-9]+/ci0/access {}\n",
                                                 number(half.devices[0]), number(half.devices[1]))));
  EXPECT_TRUE(diagnose(half.uuid));
  EXPECT_THAT(failure_of(scrub(uuid(0))), HasSubstr("MIG mode"));
  EXPECT_EQ(cut({"1g.10gb", 5, 1}).error().code, ErrorCode::Conflict);
  EXPECT_EQ(cut({"3g.40gb", 1, 4}).error().code, ErrorCode::InvalidInput);

  begin_endless_scrub(half.uuid);
  EXPECT_TRUE(destroy(kHalf));
  EXPECT_THAT(slices_on(0), IsEmpty());
  EXPECT_THAT(failure_of(scrubbed.value()), HasSubstr("cancelled"));
}

TEST_F(DriverTest, ACutThatFailsHalfWayLeavesNothing) {
  open("mig=[0]");
  ask("fail('nvmlGpuInstanceCreateComputeInstance', 999)");

  EXPECT_THAT(failure_of(cut(kSmall)), HasSubstr("compute instance"));
  EXPECT_THAT(slices_on(0), IsEmpty());
}

TEST_F(DriverTest, ChangesTheModeDespiteItsOwnSessionsAndErrands) {
  open("gpus=2, memory_mib=512, profiles_need_mig=True, minor_changes_on_reset=True");
  ASSERT_TRUE(sample());
  begin_endless_scrub(uuid(0));

  const NodeGpu on = set_mode(true).value();

  EXPECT_EQ(on.gpu.mig_mode, MigMode::On);
  EXPECT_NE(on.device, inventory.gpus[0].device);
  EXPECT_THAT(on.gpu.mig_profiles, SizeIs(7));
  EXPECT_EQ(on.gpu.links, inventory.gpus[0].gpu.links);
  EXPECT_THAT(sample().value(), SizeIs(2));
  ASSERT_TRUE(cut(kSmall));

  const NodeGpu off = set_mode(false).value();

  EXPECT_EQ(ask("mig_mode(0)"), "false");
  EXPECT_EQ(off.gpu.mig_profiles, on.gpu.mig_profiles);
}

TEST_F(DriverTest, AModeThatWillNotChangeIsNotLeftPending) {
  open("passthrough=True");
  const auto expect_still_off = [&] {
    ask("reset(0)");
    EXPECT_EQ(ask("mig_mode(0)"), "false");
  };
  EXPECT_THAT(failure_of(set_mode(true)), HasSubstr("nvidia-smi -i 0 -mig 1` and reboot"));
  expect_still_off();

  stranger_driver = GpuDriver::open(loop, inventory, [](const XidEvent& /*event*/) {});
  ASSERT_TRUE(
      wait_for<NodeGpu>(loop, [&](auto done) { stranger_driver->describe(uuid(0), std::move(done)); }));
  EXPECT_THAT(failure_of(set_mode(true)), HasSubstr("stop monitors"));
  expect_still_off();

  ask("fail('nvmlDeviceSetMigMode', 4)");
  EXPECT_EQ(set_mode(true).error().code, ErrorCode::Forbidden);
  EXPECT_TRUE(sample());
}

TEST_F(DriverTest, OnlySimulatedGpusTakeInjectedFaults) {
  open("");
  EXPECT_THAT(failure_of(driver->inject({uuid(0), InjectedFault::Lost})), HasSubstr("--simulate-gpus"));

  inventory = simulate_gpus("1xA100-80GB", "a").value();
  driver = GpuDriver::open(loop, inventory, [this](const XidEvent& event) { xids.push_back(event); });
  const GpuReading well = sample_of(0).reading;
  for (const InjectedFault fault :
       {InjectedFault::Xid, InjectedFault::Diagnostic, InjectedFault::Throttle, InjectedFault::Saturate}) {
    ASSERT_TRUE(driver->inject({uuid(0), fault, 79}));
  }

  EXPECT_EQ(diagnose(uuid(0)).error().code, ErrorCode::Internal);
  EXPECT_THAT(xids, ElementsAre(testing::Field(&XidEvent::xid, 79)));
  EXPECT_THAT(sample_of(0).reading.throttles, Optional(ElementsAre(Throttle::Thermal)));
  EXPECT_EQ(sample_of(0).reading.compute_pct, 100);
  ASSERT_TRUE(driver->inject({uuid(0), InjectedFault::Lost}));
  EXPECT_NE(sample_of(0).fault, std::nullopt);
  EXPECT_FALSE(cut(kSmall));
  ASSERT_TRUE(driver->inject({uuid(0), InjectedFault::Clear}));
  EXPECT_EQ(sample_of(0).reading, well);
  EXPECT_EQ(scrub(cut(kSmall).value().uuid).value(), mebibytes(9856));
  EXPECT_FALSE(driver->inject({"GPU-other", InjectedFault::Lost}));
}

TEST_F(DriverTest, APersonCanRunEachStepAlone) {
  open("memory_mib=64, context_mib=16");
  const auto probe = [&](const std::vector<std::string>& arguments) { return probe_gpus(arguments, places); };

  EXPECT_THAT(probe({"discover"}).value(), HasSubstr(uuid(0)));
  EXPECT_THAT(probe({"sample"}).value(), HasSubstr("temperature_c"));
  EXPECT_TRUE(probe({"diagnose", uuid(0)}));
  EXPECT_THAT(probe({"scrub", uuid(0)}).value(),
              HasSubstr(fmt::format(R"("scrubbed":{})", mebibytes(48).value)));
  EXPECT_EQ(probe({"scrub"}).error().code, ErrorCode::InvalidInput);
}

}  // namespace
}  // namespace stoker
