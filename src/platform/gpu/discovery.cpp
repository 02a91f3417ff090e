#include "platform/gpu/discovery.h"

#include <algorithm>
#include <list>

#include "base/text.h"
#include "platform/gpu/device_nodes.h"
#include "platform/gpu/helper_process.h"
#include "platform/gpu/simulated_hardware.h"
#include "platform/gpu/survey.h"
#include "platform/gpu/wait_for.h"
#include "platform/os/log.h"
#include "platform/os/process.h"

namespace stoker {
namespace {

constexpr std::int64_t kHighestGpuIndex = 255;

Result<std::vector<DeviceNode>> find_control_devices(const DriverPlaces& places) {
  // The first CUDA program after a boot loads this module, which it cannot do from a sandbox.
  if (!path_exists(places.devices / "nvidia-uvm") && find_program(places.modprobe)) {
    log::if_failed(run_program({places.modprobe, "-u", "-c=0"}));
  }
  std::vector<DeviceNode> devices;
  for (const char* name : {"nvidiactl", "nvidia-uvm"}) {
    const Result<DeviceNode> device = find_device(places.devices / name);
    if (!device) {
      return fail(ErrorCode::Unavailable,
                  "CUDA needs a device that is missing: {}; install nvidia-modprobe and run "
                  "`sudo nvidia-modprobe -u -c=0`",
                  device.error().message);
    }
    devices.push_back(*device);
  }
  if (const Result<DeviceNode> tools = find_device(places.devices / "nvidia-uvm-tools")) {
    devices.push_back(*tools);
  }
  return devices;
}

Result<> check_indexes(const std::optional<std::set<int>>& only, int count) {
  if (!only || only->empty() || *only->rbegin() < count) {
    return {};
  }
  if (count == 0) {
    return fail(ErrorCode::InvalidInput,
                "--gpus was given, but no NVIDIA GPU was found; `stoker doctor` says more");
  }
  return fail(ErrorCode::InvalidInput, "--gpus names GPU {}, but this machine's GPUs are numbered 0 to {}",
              *only->rbegin(), count - 1);
}

Result<GpuInventory> no_gpus(const std::optional<std::set<int>>& only, const DriverPlaces& places) {
  TRY(check_indexes(only, 0));
  GpuInventory inventory;
  if (has_nvidia_card(places.pci_devices)) {
    inventory.warnings.push_back(
        fmt::format("this machine has an NVIDIA card, but the driver's {} was not found; install NVIDIA's "
                    "driver to use it",
                    places.library));
  }
  return inventory;
}

// All at once, and each through its own helper, so that one that hangs costs only itself.
void describe_gpus(EventLoop& loop, HelperReaper& reaper, const std::set<int>& indexes,
                   GpuInventory& inventory) {
  std::list<Helper> helpers;
  std::map<int, Result<helper::Described>> answers;
  for (const int index : indexes) {
    helpers.emplace_back(loop, reaper, inventory.places, index, "")
        .ask(helper::Describe{}, inventory.places.limits.call, [&, index](Result<helper::Described> answer) {
          answers.emplace(index, std::move(answer));
          if (answers.size() == indexes.size()) {
            loop.stop();
          }
        });
  }
  if (!indexes.empty()) {
    loop.run();
  }
  for (const auto& [index, answer] : answers) {
    if (!answer) {
      const std::string& cause = answer.error().message;
      inventory.warnings.push_back(
          fmt::format("GPU {} is left out: {}{}", index, cause,
                      cause.contains("; ") ? "" : "; see what `nvidia-smi` and `dmesg` say about it"));
      continue;
    }
    Gpu& gpu = inventory.gpus.emplace_back(answer->gpus.front()).gpu;
    if (gpu.mig_mode == MigMode::Either) {
      continue;
    }
    inventory.capability_folder = inventory.places.devices / kCapabilityFolder;
    // Until its mode is on, and the driver says.
    if (gpu.mig_profiles.empty()) {
      gpu.mig_profiles = simulated_mig_profiles(gpu.model);
    }
  }
}

}  // namespace

Result<GpuInventory> discover_gpus(const std::optional<std::set<int>>& only, const DriverPlaces& places) {
  EventLoop loop;
  HelperReaper reaper(loop, places.limits.exit);
  Helper surveyor(loop, reaper, places, Helper::kNoGpu, "");
  const helper::Surveyed driver = TRY(wait_for<helper::Surveyed>(
      loop, [&](auto done) { surveyor.ask(helper::Survey{}, places.limits.call, std::move(done)); }));
  if (driver.driver_version.empty()) {
    return no_gpus(only, places);
  }
  TRY(check_indexes(only, driver.gpus));
  std::set<int> all;
  for (int index = 0; index < driver.gpus; ++index) {
    all.insert(index);
  }
  GpuInventory inventory{
      .driver_version = driver.driver_version, .driver_folder = driver.driver_folder, .places = places};
  describe_gpus(loop, reaper, only.value_or(all), inventory);
  if (inventory.gpus.empty()) {
    return inventory;
  }
  Result<helper::Described> wired = wait_for<helper::Described>(loop, [&](auto done) {
    // It may have to wake every GPU again.
    surveyor.ask(helper::Wire{inventory.gpus}, places.limits.start, std::move(done));
  });
  if (wired) {
    inventory.gpus = std::move(wired->gpus);
  } else {
    inventory.warnings.push_back(
        fmt::format("the links between the GPUs are unknown: {}", wired.error().message));
  }
  inventory.checkpoints = driver.checkpoints;
  inventory.checkpoints_note = driver.checkpoints_note;
  inventory.control_devices = TRY(find_control_devices(places));
  return inventory;
}

std::vector<DeviceNode> find_rdma_devices(const DriverPlaces& places) {
  const Path folder = places.devices / "infiniband";
  std::vector<DeviceNode> devices;
  bool has_adapter = false;
  for (const std::string& name : list_folder(folder).value_or(std::vector<std::string>())) {
    const bool is_adapter = name.starts_with("uverbs");
    if (const Result<DeviceNode> device = find_device(folder / name);
        device && (is_adapter || name == "rdma_cm")) {
      devices.push_back(*device);
      has_adapter = has_adapter || is_adapter;
    }
  }
  return has_adapter ? devices : std::vector<DeviceNode>();
}

Result<std::set<int>> parse_gpu_indexes(std::string_view text) {
  Failure malformed = fail(
      ErrorCode::InvalidInput,
      "\"{}\" is not a list of GPU indexes; write them as nvidia-smi numbers them, like 0-3 or 0,2", text);
  std::set<int> indexes;
  for (const std::string_view part : split(text, ',')) {
    const auto [first_text, last_text] = cut(part, '-');
    const std::optional<std::int64_t> first = parse_integer(trim(first_text));
    const std::optional<std::int64_t> last = part.contains('-') ? parse_integer(trim(last_text)) : first;
    if (!first || !last || *first > *last || *last > kHighestGpuIndex) {
      return malformed;
    }
    for (std::int64_t index = *first; index <= *last; ++index) {
      indexes.insert(static_cast<int>(index));
    }
  }
  if (indexes.empty()) {
    return malformed;
  }
  return indexes;
}

}  // namespace stoker
