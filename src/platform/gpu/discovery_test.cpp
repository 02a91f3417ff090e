#include "platform/gpu/discovery.h"

#include <gmock/gmock.h>

#include "platform/gpu/model_name.h"
#include "platform/gpu/simulated_hardware.h"
#include "platform/gpu/test_machine.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kVersion = "580.95.05";

// The machine's device nodes are links to /dev/null (1:3).
class DiscoveryTest : public GpuMachineTest {
 protected:
  DiscoveryTest() { plug_in("gpus=2, memory_mib=None"); }

  static void write(const Path& path, std::string_view contents, mode_t mode = 0644) {
    fs::create_directories(path.parent_path());
    ASSERT_TRUE(replace_file(path, contents, mode));
  }

  void plug_in_card() {
    write(places.pci_devices / "0000:07:00.0/vendor", "0x10de\n");
    write(places.pci_devices / "0000:07:00.0/class", "0x030200\n");
  }

  // The fake finds its daemon by a socket beside it.
  void install_library(const std::string& name, const Path& folder) {
    const std::string file = fmt::format("{}.so.{}", name, kVersion);
    fs::create_directories(root / folder);
    fs::copy_file(machine->lib() / file, root / folder / file);
    if (name == "libnvidia-ml") {
      const std::string socket = "libnvidia-cfg.so." + kVersion;
      fs::create_hard_link(machine->lib() / socket, root / folder / socket);
      places.library = root / "libnvidia-ml.so.1";
      fs::create_symlink(root / folder / file, places.library);
    }
  }
};

TEST_F(DiscoveryTest, FindsGpusAndTheirDevices) {
  const GpuInventory found = discover().value();

  ASSERT_EQ(found.gpus.size(), 2U);
  EXPECT_EQ(found.gpus[1].gpu, (Gpu{.index = 1,
                                    .uuid = "GPU-fa4e0000-0000-0000-0000-000000000001",
                                    .model = "A100-80GB",
                                    .memory = gibibytes(80),
                                    .numa_node = 0,
                                    .links = {{0, PciePath::OneSwitch}},
                                    .mig_profiles = simulated_mig_profiles("A100-80GB"),
                                    .mig_mode = MigMode::Off}));
  EXPECT_EQ(found.gpus[1].device, (DeviceNode{places.devices / "nvidia1", 1, 3}));
  EXPECT_THAT(found.control_devices, ElementsAre(DeviceNode{places.devices / "nvidiactl", 1, 3},
                                                 DeviceNode{places.devices / "nvidia-uvm", 1, 3}));
  EXPECT_EQ(found.capability_folder, places.devices / "nvidia-caps");
  EXPECT_EQ(found.driver_version, kVersion);
  EXPECT_THAT(found.warnings, IsEmpty());
  EXPECT_THAT(read_file("/proc/self/maps").value(),
              testing::Not(testing::ContainsRegex("libcuda|libnvidia")));
}

TEST_F(DiscoveryTest, PicksByIndexThoughTheDeviceHasAnotherNumber) {
  plug_in("gpus=2, minors=[1, 0]");

  const GpuInventory found = discover_gpus(std::set{1}, places).value();

  ASSERT_EQ(found.gpus.size(), 1U);
  EXPECT_EQ(found.gpus[0].gpu.index, 1);
  EXPECT_EQ(found.gpus[0].device->path, places.devices / "nvidia0");
  EXPECT_THAT(failure_of(discover_gpus(std::set{2}, places)), HasSubstr("numbered 0 to 1"));
}

TEST_F(DiscoveryTest, FindsLinksAndNumaNodesAmongTheGpusThatItUses) {
  plug_in("gpus=5, model='V100', bridged=4");
  write(places.pci_devices / "0000:1a:00.0/numa_node", "3\n");
  write(places.pci_devices / "0000:1b:00.0/numa_node", "-1\n");

  const GpuInventory found = discover_gpus(std::set{0, 1, 2, 4}, places).value();

  EXPECT_THAT(found.gpus[0].gpu.links,
              ElementsAre(GpuLink{1, PciePath::OneSwitch, 4}, GpuLink{2, PciePath::NumaNode, 0},
                          GpuLink{4, PciePath::CrossSocket, 0}));
  EXPECT_EQ(found.gpus[0].gpu.numa_node, 3);
  EXPECT_EQ(found.gpus[1].gpu.numa_node, std::nullopt);
  EXPECT_EQ(found.gpus[3].gpu.numa_node, 1) << "sysfs does not list it, so NVML says";
}

TEST_F(DiscoveryTest, FindsNvswitchEvenIfTheDriverDoesNotNameIt) {
  plug_in("gpus=2, switched=12");
  const auto nvlinks = [&] { return discover().value().gpus[0].gpu.links.at(0).nvlinks; };
  EXPECT_EQ(nvlinks(), 12);

  ask("fail('nvmlDeviceGetNvLinkRemoteDeviceType', 3)");
  EXPECT_EQ(nvlinks(), 12);
}

TEST_F(DiscoveryTest, LinksThatCarryNoTrafficDoNotCount) {
  plug_in("gpus=2, model='GeForce', bridged=4");

  EXPECT_THAT(discover().value().gpus[0].gpu.links, ElementsAre(GpuLink{1, PciePath::OneSwitch, 0}));
}

TEST_F(DiscoveryTest, ReadsMigModesAndProfilesFromOldDriversToo) {
  for (const char* version : {"580.95.05", "470.57.02"}) {
    plug_in(
        fmt::format("gpus=3, model=['A30', 'A100', 'L40S'], memory_mib=None, mig=[1], "
                    "profiles_need_mig=True, driver='{}'",
                    version));

    const GpuInventory found = discover().value();

    ASSERT_EQ(found.gpus.size(), 3U);
    EXPECT_EQ(found.gpus[0].gpu.mig_mode, MigMode::Off);
    EXPECT_EQ(found.gpus[0].gpu.mig_profiles, simulated_mig_profiles("A30"));
    EXPECT_EQ(found.gpus[1].gpu.mig_mode, MigMode::On);
    EXPECT_EQ(found.gpus[1].gpu.mig_profiles, simulated_mig_profiles("A100-80GB")) << version;
    EXPECT_EQ(found.gpus[2].gpu.mig_mode, MigMode::Either);
    EXPECT_THAT(found.gpus[2].gpu.mig_profiles, IsEmpty());
  }
}

TEST_F(DiscoveryTest, SaysWhereTheDriverCanRestoreAParkedReplica) {
#ifdef __x86_64__
  const std::vector<std::tuple<std::string, Checkpoints, std::string>> cases{
      {"driver='580.95.05'", Checkpoints::SameModel, ""},
      {"driver='570.86.15'", Checkpoints::SameGpu, "580 and later"},
      {"driver='550.54.15'", Checkpoints::Unsupported, "570 and later"},
      {"without=['cuCheckpointProcessRestore']", Checkpoints::Unsupported, "cuCheckpointProcessRestore"}};
#else
  const std::vector<std::tuple<std::string, Checkpoints, std::string>> cases{
      {"", Checkpoints::Unsupported, "x86-64"}};
#endif
  for (const auto& [description, expected, note] : cases) {
    plug_in(description);

    const GpuInventory found = discover().value();

    EXPECT_EQ(found.checkpoints, expected) << description;
    EXPECT_THAT(found.checkpoints_note, HasSubstr(note));
    EXPECT_EQ(found.checkpoints_note.empty(), note.empty());
  }
}

TEST_F(DiscoveryTest, FindsRdmaAdaptersButNotTheDevicesThatManageTheFabric) {
  const Path folder = places.devices / "infiniband";
  fs::create_directories(folder);
  fs::create_symlink("/dev/null", folder / "rdma_cm");
  fs::create_symlink("/dev/full", folder / "umad0");
  EXPECT_THAT(find_rdma_devices(places), IsEmpty());

  fs::create_symlink("/dev/zero", folder / "uverbs0");
  EXPECT_THAT(find_rdma_devices(places),
              ElementsAre(DeviceNode{folder / "rdma_cm", 1, 3}, DeviceNode{folder / "uverbs0", 1, 5}));
}

TEST_F(DiscoveryTest, LeavesOutGpusThatAreLostOrHangOrHaveNoDevice) {
  plug_in("gpus=4, model='L40S'");
  places.limits.call = kHangLimit;
  ask("lose(0)");
  ask("hang('nvmlDeviceGetName', gpu=2)");
  fs::remove(places.devices / "nvidia3");

  const GpuInventory found = discover().value();

  ASSERT_EQ(found.gpus.size(), 1U);
  EXPECT_EQ(found.gpus[0].gpu.index, 1);
  EXPECT_THAT(found.warnings,
              ElementsAre(HasSubstr("NVML error 15"), HasSubstr("did not answer"), HasSubstr("dev/nvidia3")));
}

TEST_F(DiscoveryTest, ADriverThatHangsAtItsStartFailsInTime) {
  places.limits.start = 200ms;
  ask("hang('nvmlInit')");

  EXPECT_THAT(failure_of(discover()), HasSubstr("did not answer within 200ms"));
}

TEST_F(DiscoveryTest, AGpuGetsAsLongToWakeAsTheDriverToStart) {
  places.limits.start = kHangLimit;
  ask("hang('nvmlDeviceGetHandleByIndex')");

  EXPECT_THAT(discover().value().warnings, testing::Contains(HasSubstr("did not answer within 3s")));
}

TEST_F(DiscoveryTest, LoadsTheUnifiedMemoryModuleOrSaysHowTo) {
  fs::remove(places.devices / "nvidia-uvm");
  EXPECT_THAT(failure_of(discover()), HasSubstr("nvidia-modprobe -u -c=0"));

  write(places.modprobe, fmt::format("#!/bin/sh\nln -s /dev/random {}/nvidia-uvm\n", places.devices), 0755);
  EXPECT_EQ(discover().value().control_devices.size(), 2U);
}

TEST_F(DiscoveryTest, NoDriverMeansNoGpusAndAWarningIfThereIsACard) {
  places.library = root / "missing.so";
  EXPECT_THAT(discover().value().gpus, IsEmpty());
  EXPECT_THAT(discover().value().warnings, IsEmpty());
  EXPECT_THAT(failure_of(discover_gpus(std::set{0}, places)), HasSubstr("no NVIDIA GPU"));

  plug_in_card();
  EXPECT_THAT(discover().value().warnings, ElementsAre(HasSubstr("install NVIDIA's driver")));
}

TEST_F(DiscoveryTest, TheToolkitsStubIsNoDriver) {
  install_library("libnvidia-ml", "cuda/lib64/stubs");

  EXPECT_EQ(discover().value().driver_version, "");
}

TEST_F(DiscoveryTest, AModuleThatIsNotLoadedFailsOnlyIfThereIsACard) {
  ask("fail('nvmlInit', 9)");
  EXPECT_THAT(discover().value().gpus, IsEmpty());

  plug_in_card();
  EXPECT_THAT(failure_of(discover()), HasSubstr("modprobe nvidia"));
}

TEST_F(DiscoveryTest, ABrokenDriverGivesItsCause) {
  ask("fail('nvmlInit', 18)");
  EXPECT_THAT(failure_of(discover()), HasSubstr("reboot"));

  ask("fail('nvmlInit', 4)");
  EXPECT_THAT(failure_of(discover()), HasSubstr("NVML error 4"));
}

TEST_F(DiscoveryTest, StagesThisVersionsLibrariesWithTheirLinks) {
  install_library("libnvidia-ml", "lib");
  install_library("libcuda", "lib");
  write(root / "lib/libcuda.so.470.1", "of an older driver");
  write(root / fmt::format("lib/libnvidia-glcore.so.{}", kVersion), "for graphics");
  fs::permissions(root / fmt::format("lib/libcuda.so.{}", kVersion), fs::perms::owner_read);
  const GpuInventory found = discover().value();

  const Path staged = stage_driver_files(found, root / "staged").value();

  EXPECT_THAT(
      list_folder(staged / "lib64").value(),
      ElementsAre("libcuda.so", "libcuda.so.1", "libcuda.so." + kVersion, "libnvidia-cfg.so." + kVersion,
                  "libnvidia-ml.so", "libnvidia-ml.so.1", "libnvidia-ml.so." + kVersion));
  EXPECT_EQ(fs::read_symlink(staged / "lib64/libcuda.so.1"), "libcuda.so." + kVersion);
  EXPECT_NE(fs::status(staged / "lib64/libcuda.so").permissions() & fs::perms::others_read, fs::perms::none);
  fs::remove_all(root / "lib");
  EXPECT_EQ(stage_driver_files(found, root / "staged").value(), staged);
  EXPECT_TRUE(fs::exists(staged / "lib64/libnvidia-ml.so"));
}

TEST_F(DiscoveryTest, StagesLibrariesFromBothOfDebiansFolders) {
  install_library("libnvidia-ml", "lib/nvidia/current");
  EXPECT_THAT(failure_of(stage_driver_files(discover().value(), root / "staged")), HasSubstr("libcuda1"));

  install_library("libcuda", "lib");
  EXPECT_TRUE(
      fs::exists(stage_driver_files(discover().value(), root / "staged").value() / "lib64/libcuda.so"));
}

TEST(GpuIndexes, TakesRangesAndLists) {
  EXPECT_THAT(parse_gpu_indexes("0-2, 5").value(), ElementsAre(0, 1, 2, 5));
  for (const char* bad : {"", ",", "a", "-1", "1-", "3-1", "0--1", "1-2-3", "0-99999999999"}) {
    EXPECT_THAT(failure_of(parse_gpu_indexes(bad)), HasSubstr("like 0-3")) << bad;
  }
}

TEST(ShortModelName, IsWhatSpecsCallTheGpu) {
  const std::vector<std::tuple<std::string, int, std::string>> cases{
      {"NVIDIA A100-SXM4-80GB", 81920, "A100-80GB"},
      {"NVIDIA A100 80GB PCIe", 81920, "A100-80GB"},
      {"NVIDIA A100-PCIE-40GB", 40960, "A100-40GB"},
      {"NVIDIA H100 80GB HBM3", 81559, "H100-80GB"},
      {"NVIDIA H100 PCIe", 81559, "H100-80GB"},
      {"NVIDIA H100 NVL", 95830, "H100-94GB"},
      {"NVIDIA H200", 143771, "H200"},
      {"NVIDIA H200 NVL", 143771, "H200-NVL"},
      {"NVIDIA L40S", 46068, "L40S"},
      {"Tesla T4", 15360, "T4"},
      {"Tesla V100-SXM2-16GB", 16384, "V100-16GB"},
      {"NVIDIA GeForce RTX 4090", 24564, "RTX-4090"},
      {"NVIDIA RTX 6000 Ada Generation", 49140, "RTX-6000-Ada"},
      {"", 1024, "GPU"}};
  for (const auto& [product, mib, expected] : cases) {
    EXPECT_EQ(short_model_name(product, mebibytes(mib)), expected);
  }
}

TEST(SimulatedGpus, HaveRealSizesAndStableDistinctUuids) {
  const std::vector<NodeGpu> gpus = simulate_gpus("1xl4, 2Xh100", "a").value().gpus;

  ASSERT_EQ(gpus.size(), 3U);
  EXPECT_EQ(gpus[0].gpu.model, "L4");
  EXPECT_EQ(gpus[2].gpu.index, 2);
  EXPECT_EQ(gpus[2].gpu.model, "H100-80GB");
  EXPECT_EQ(gpus[2].gpu.memory, mebibytes(81559));
  EXPECT_TRUE(gpus[2].gpu.simulated);
  EXPECT_FALSE(gpus[2].device);
  EXPECT_NE(gpus[1].gpu.uuid, gpus[2].gpu.uuid);
  EXPECT_EQ(simulate_gpus("1xL4", "a").value().gpus[0].gpu.uuid, gpus[0].gpu.uuid);
  EXPECT_NE(simulate_gpus("1xL4", "b").value().gpus[0].gpu.uuid, gpus[0].gpu.uuid);
}

TEST(SimulatedGpus, HaveTheMigProfilesOfTheirModel) {
  const std::vector<NodeGpu> gpus = simulate_gpus("1xH200,1xA30,1xL4", "a").value().gpus;

  EXPECT_THAT(gpus[0].gpu.mig_profiles,
              testing::IsSupersetOf({MigProfile{"1g.18gb+me", gibibytes(16), 1, 1, {0, 1, 2, 3, 4, 5, 6}, 1},
                                     MigProfile{"3g.71gb", mebibytes(71424), 3, 4, {0, 4}, 2}}));
  EXPECT_EQ(gpus[1].gpu.mig_profiles.back(), (MigProfile{"4g.24gb", mebibytes(23344), 4, 4, {0}, 1}));
  EXPECT_THAT(gpus[2].gpu.mig_profiles, IsEmpty());
}

TEST(SimulatedGpus, AreWiredLikeTheMachinesThatTheyComeIn) {
  using enum PciePath;
  const std::vector<NodeGpu> dgx1 = simulate_gpus("8xV100", "a").value().gpus;
  const std::vector<NodeGpu> switched = simulate_gpus("2xH100,1xA100-40GB", "a").value().gpus;
  const std::vector<NodeGpu> plain = simulate_gpus("8xT4", "a").value().gpus;

  EXPECT_EQ(dgx1[0].gpu.links[2], (GpuLink{3, HostBridge, 2}));
  EXPECT_EQ(dgx1[7].gpu.links[3], (GpuLink{3, CrossSocket, 1}));
  EXPECT_THAT(switched[0].gpu.links, ElementsAre(GpuLink{1, OneSwitch, 18}, GpuLink{2, CrossSocket, 0}));
  EXPECT_EQ(plain[0].gpu.links[1], (GpuLink{2, NumaNode, 0}));
  EXPECT_EQ(plain[3].gpu.numa_node, 0);
  EXPECT_EQ(plain[4].gpu.numa_node, 1);
}

TEST(SimulatedGpus, BadTextShowsARightForm) {
  for (const char* bad : {"", "2", "T4", "0xT4", "-1xT4", "xT4"}) {
    EXPECT_THAT(failure_of(simulate_gpus(bad, "a")), HasSubstr("like 2xA100-80GB")) << bad;
  }
  EXPECT_THAT(failure_of(simulate_gpus("2xA100", "a")), HasSubstr("A100-40GB or A100-80GB"));
  EXPECT_THAT(failure_of(simulate_gpus("2xZ9", "a")), HasSubstr("choose from T4, L4"));
  EXPECT_THAT(failure_of(simulate_gpus("60xT4,5xL4", "a")), HasSubstr("at most 64"));
}

}  // namespace
}  // namespace stoker

int main(int argc, char** argv) {
  return stoker::run_tests_or_gpu_helper(argc, argv);
}
