#pragma once

#include <fake_machine.h>
#include <gtest/gtest.h>

#include "platform/gpu/driver.h"
#include "platform/gpu/helper_main.h"
#include "platform/gpu/wait_for.h"
#include "platform/os/clock.h"

// For tests that put the fake NVIDIA driver beneath the real GpuDriver.
namespace stoker {

// The main of a test program, which is its own GPU helper as the executable is.
inline int run_tests_or_gpu_helper(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments.front() == kGpuHelperCommand) {
    return run_gpu_helper(std::span(arguments).subspan(1)) ? 0 : 1;
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}

template <typename T>
std::string failure_of(const Result<T>& result) {
  return result ? "no failure" : result.error().message;
}

class GpuMachineTest : public testing::Test {
 protected:
  static constexpr Duration kWaitLimit = 60s;
  // For a call that the test has made to hang. One that works must still fit in it on a busy machine.
  static constexpr Duration kHangLimit = 3s;

  void plug_in(const std::string& description) {
    machine.emplace(description);
    places.library = machine->lib() / "libnvidia-ml.so.1";
    places.cuda_library = machine->lib() / "libcuda.so.1";
    places.devices = machine->dev();
    const Path table = places.proc / "driver/nvidia-caps/mig-minors";
    std::filesystem::create_directories(table.parent_path());
    std::filesystem::copy_file(machine->mig_minors(), table,
                               std::filesystem::copy_options::overwrite_existing);
  }

  Result<GpuInventory> discover() const { return discover_gpus(std::nullopt, places); }

  void open(const std::string& description) {
    plug_in(description);
    inventory = discover().value();
    driver = GpuDriver::open(loop, inventory, [this](const XidEvent& event) { xids.push_back(event); });
  }

  std::string ask(const std::string& call) const { return machine->ask(call); }
  const std::string& uuid(int gpu) const { return inventory.gpus.at(gpu).gpu.uuid; }

  // Runs the loop meanwhile.
  void wait_until(const std::function<bool()>& condition) {
    const Time limit = now() + kWaitLimit;
    Timer poll(loop);
    while (!condition()) {
      ASSERT_LT(now(), limit) << "it never happened";
      poll.after(10ms, [this] { loop.stop(); });
      loop.run();
    }
  }

  // Each place at which the fake lists a slice, as "1g.10gb@2".
  std::vector<std::string> slices_on(int gpu) const {
    const std::string listed = ask(fmt::format("slices({})", gpu));
    constexpr std::string_view kProfile = R"("profile": ")";
    constexpr std::string_view kStart = R"("start": )";
    std::vector<std::string> found;
    for (std::size_t at = listed.find(kProfile); at != std::string::npos; at = listed.find(kProfile, at)) {
      at += kProfile.size();
      found.push_back(fmt::format("{}@{}", listed.substr(at, listed.find('"', at) - at),
                                  listed[listed.find(kStart, at) + kStart.size()]));
    }
    return found;
  }

  // A process that is not ours takes all the memory of a GPU, or of a slice on it, until `vacate`.
  void occupy(int gpu, const std::string& device) {
    stranger_driver = GpuDriver::open(loop, inventory, [](const XidEvent& /*event*/) {});
    ASSERT_TRUE(wait_for<std::vector<CutSlice>>(
        loop, [&](auto done) { stranger_driver->list_slices(uuid(gpu), std::move(done)); }));
    ask("hang('cuCtxSynchronize')");
    stranger = stranger_driver->scrub(device, [](const Result<Bytes>& /*scrubbed*/) {});
    wait_until([&] { return ask("hanging('cuCtxSynchronize')") == "1"; });
  }

  void vacate(int gpu) {
    stranger_driver.reset();
    ask("heal('cuCtxSynchronize')");
    wait_until([&] { return ask(fmt::format("used({})", gpu)) == "0"; });
  }

  TempFolder temporary = TempFolder::make().value();
  Path root = temporary.path();
  DriverPlaces places{.modprobe = root / "nvidia-modprobe",
                      .pci_devices = root / "pci",
                      .proc = root / "proc",
                      .limits = {.sample = kWaitLimit, .first_restart = 10ms, .last_restart = 50ms}};
  std::optional<FakeMachine> machine;
  EventLoop loop;
  GpuInventory inventory;
  std::vector<XidEvent> xids;
  std::unique_ptr<GpuDriver> driver;
  std::unique_ptr<GpuDriver> stranger_driver;
  std::unique_ptr<GpuDriver::Errand> stranger;
};

}  // namespace stoker
