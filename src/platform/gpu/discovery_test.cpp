#include "platform/gpu/discovery.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "platform/gpu/model_name.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kVersion = FAKE_DRIVER_VERSION;
const Path kFakes = FAKES_FOLDER;

template <typename T>
std::string failure_of(const Result<T>& result) {
  return result ? "no failure" : result.error().message;
}

// A machine with two GPUs. Links to /dev/null (1:3) and /dev/zero (1:5) stand for their device nodes.
class DiscoveryTest : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(places.devices);
    fs::create_symlink("/dev/null", places.devices / "nvidia0");
    fs::create_symlink("/dev/zero", places.devices / "nvidia1");
    fs::create_symlink("/dev/full", places.devices / "nvidiactl");
    fs::create_symlink("/dev/random", places.devices / "nvidia-uvm");
    set("FAKE_NVML_GPUS", "2");
  }

  void TearDown() override {
    for (const char* name : changed_) {
      unsetenv(name);
    }
  }

  void set(const char* name, const char* value) {
    setenv(name, value, 1);
    changed_.push_back(name);
  }

  static void write(const Path& path, std::string_view contents, mode_t mode = 0644) {
    fs::create_directories(path.parent_path());
    ASSERT_TRUE(replace_file(path, contents, mode));
  }

  void plug_in_card() {
    write(places.pci_devices / "0000:07:00.0/vendor", "0x10de\n");
    write(places.pci_devices / "0000:07:00.0/class", "0x030200\n");
  }

  void install_library(const std::string& name, const Path& folder) {
    const std::string file = fmt::format("{}.so.{}", name, kVersion);
    fs::create_directories(root / folder);
    fs::copy_file(kFakes / file, root / folder / file);
    if (name == "libnvidia-ml") {
      places.library = root / "libnvidia-ml.so.1";
      fs::create_symlink(root / folder / file, places.library);
    }
  }

  Result<GpuInventory> discover() const { return discover_gpus(std::nullopt, places); }

  TempFolder temporary = TempFolder::make().value();
  Path root = temporary.path();
  DriverPlaces places{kFakes / "libnvidia-ml.so.1", root / "nvidia-modprobe", root / "dev", root / "pci"};

 private:
  std::vector<const char*> changed_;
};

TEST_F(DiscoveryTest, FindsGpusAndTheirDevices) {
  const GpuInventory found = discover().value();

  ASSERT_EQ(found.gpus.size(), 2U);
  EXPECT_EQ(found.gpus[1].gpu, (Gpu{1,
                                    "GPU-fa4e0000-0000-0000-0000-000000000001",
                                    "A100-80GB",
                                    gibibytes(80),
                                    false,
                                    std::nullopt,
                                    {{0, PciePath::OneSwitch}}}));
  EXPECT_EQ(found.gpus[1].device, (DeviceNode{places.devices / "nvidia1", 1, 5}));
  EXPECT_THAT(found.control_devices, ElementsAre(DeviceNode{places.devices / "nvidiactl", 1, 7},
                                                 DeviceNode{places.devices / "nvidia-uvm", 1, 8}));
  EXPECT_EQ(found.driver_version, kVersion);
  EXPECT_THAT(found.warnings, IsEmpty());
}

TEST_F(DiscoveryTest, PicksByIndexThoughTheDeviceHasAnotherNumber) {
  set("FAKE_NVML_MINORS", "1,0");

  const GpuInventory found = discover_gpus(std::set{1}, places).value();

  ASSERT_EQ(found.gpus.size(), 1U);
  EXPECT_EQ(found.gpus[0].gpu.index, 1);
  EXPECT_EQ(found.gpus[0].device, (DeviceNode{places.devices / "nvidia0", 1, 3}));
  EXPECT_THAT(failure_of(discover_gpus(std::set{2}, places)), HasSubstr("numbered 0 to 1"));
}

TEST_F(DiscoveryTest, FindsLinksAndNumaNodesAmongTheGpusThatItUses) {
  set("FAKE_NVML_GPUS", "5");
  set("FAKE_NVML_MINORS", "0,1,0,1,0");
  set("FAKE_NVML_BRIDGED", "4");
  write(places.pci_devices / "0000:1a:00.0/numa_node", "1\n");
  write(places.pci_devices / "0000:1b:00.0/numa_node", "-1\n");

  const GpuInventory bridged = discover_gpus(std::set{0, 1, 2, 4}, places).value();
  set("FAKE_NVML_SWITCHED", "18");
  const GpuInventory switched = discover().value();

  EXPECT_THAT(bridged.gpus[0].gpu.links,
              ElementsAre(GpuLink{1, PciePath::OneSwitch, 4}, GpuLink{2, PciePath::NumaNode, 0},
                          GpuLink{4, PciePath::CrossSocket, 0}));
  EXPECT_EQ(bridged.gpus[0].gpu.numa_node, 1);
  EXPECT_EQ(bridged.gpus[1].gpu.numa_node, std::nullopt);
  EXPECT_EQ(switched.gpus[0].gpu.links.back(), (GpuLink{4, PciePath::CrossSocket, 18}));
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

TEST_F(DiscoveryTest, LeavesOutGpusThatAreLostOrInMigModeOrHaveNoDevice) {
  set("FAKE_NVML_GPUS", "4");
  set("FAKE_NVML_LOST", "0");
  set("FAKE_NVML_MIG", "2");

  const GpuInventory found = discover().value();

  ASSERT_EQ(found.gpus.size(), 1U);
  EXPECT_EQ(found.gpus[0].gpu.index, 1);
  EXPECT_THAT(found.warnings, ElementsAre(HasSubstr("GPU is lost"), HasSubstr("nvidia-smi -i 2 -mig 0"),
                                          HasSubstr("dev/nvidia3")));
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
  set("FAKE_NVML_INIT_ERROR", "9");
  EXPECT_THAT(discover().value().gpus, IsEmpty());

  plug_in_card();
  EXPECT_THAT(failure_of(discover()), HasSubstr("modprobe nvidia"));
}

TEST_F(DiscoveryTest, ABrokenDriverGivesItsCause) {
  set("FAKE_NVML_INIT_ERROR", "18");
  EXPECT_THAT(failure_of(discover()), HasSubstr("reboot"));

  set("FAKE_NVML_INIT_ERROR", "4");
  EXPECT_THAT(failure_of(discover()), HasSubstr("Insufficient Permissions"));
}

TEST_F(DiscoveryTest, StagesThisVersionsLibrariesWithTheirLinks) {
  install_library("libnvidia-ml", "lib");
  install_library("libcuda", "lib");
  write(root / "lib/libcuda.so.470.1", "of an older driver");
  write(root / fmt::format("lib/libnvidia-glcore.so.{}", kVersion), "for graphics");
  fs::permissions(root / fmt::format("lib/libcuda.so.{}", kVersion), fs::perms::owner_read);
  const GpuInventory found = discover().value();

  const Path staged = stage_driver_files(found, root / "staged").value();

  EXPECT_THAT(list_folder(staged / "lib64").value(),
              ElementsAre("libcuda.so", "libcuda.so.1", "libcuda.so." + kVersion, "libnvidia-ml.so",
                          "libnvidia-ml.so.1", "libnvidia-ml.so." + kVersion));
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
