#include "platform/gpu/discovery.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "base/text.h"
#include "platform/gpu/model_name.h"
#include "platform/gpu/nvml.h"
#include "platform/gpu/topology.h"
#include "platform/os/log.h"
#include "platform/os/process.h"

namespace stoker {
namespace {

constexpr std::int64_t kHighestGpuIndex = 255;
constexpr std::string_view kNvidiaPciVendor = "0x10de";
constexpr std::string_view kDisplayPciClass = "0x03";

bool has_nvidia_card(const Path& pci_devices) {
  const auto is_nvidia_card = [&](const std::string& name) {
    return read_file(pci_devices / name / "vendor").value_or("").starts_with(kNvidiaPciVendor) &&
           read_file(pci_devices / name / "class").value_or("").starts_with(kDisplayPciClass);
  };
  return std::ranges::any_of(list_folder(pci_devices).value_or(std::vector<std::string>{}), is_nvidia_card);
}

Result<DeviceNode> find_device(const Path& path) {
  struct stat status{};
  TRY(check_call(stat(path.c_str(), &status), "find {}", path));
  if (!S_ISCHR(status.st_mode)) {
    return fail(ErrorCode::Unavailable, "{} is not a device", path);
  }
  return DeviceNode{path, static_cast<int>(major(status.st_rdev)), static_cast<int>(minor(status.st_rdev))};
}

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

Result<NodeGpu> find_gpu(const Nvml& nvml, int index, const DriverPlaces& places) {
  const Result<NvmlGpu> found = nvml.gpu(index);
  if (!found) {
    return fail(ErrorCode::Unavailable, "{}; see what `nvidia-smi` and `dmesg` say about it",
                found.error().message);
  }
  if (found->mig_enabled) {
    return fail(ErrorCode::Unavailable, "it is in MIG mode; `sudo nvidia-smi -i {} -mig 0` turns that off",
                index);
  }
  const DeviceNode device = TRY(find_device(places.devices / fmt::format("nvidia{}", found->minor)));
  return NodeGpu{Gpu{index, found->uuid, short_model_name(found->name, found->memory), found->memory},
                 device};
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

Failure broken_driver(const Nvml& nvml, nvml::Status status) {
  if (status == nvml::Status::VersionMismatch) {
    return fail(ErrorCode::Unavailable,
                "the NVIDIA kernel module and {} are of different versions, as after a driver upgrade; "
                "reboot to load the new module",
                nvml.file());
  }
  if (status == nvml::Status::DriverNotLoaded) {
    return fail(ErrorCode::Unavailable,
                "this machine has an NVIDIA card, but the driver's kernel module is not loaded; run "
                "`sudo modprobe nvidia`, and reinstall the driver for this kernel if that fails");
  }
  return fail(ErrorCode::Unavailable, "the NVIDIA driver does not answer: {}; check that `nvidia-smi` works",
              nvml.describe(status));
}

}  // namespace

Result<GpuInventory> discover_gpus(const std::optional<std::set<int>>& only, const DriverPlaces& places) {
  const std::unique_ptr<Nvml> nvml = Nvml::load(places.library);
  // The CUDA toolkit has a stub to link against, which prints a complaint on standard output when called.
  if (!nvml || nvml->file().parent_path().filename() == "stubs") {
    return no_gpus(only, places);
  }
  const nvml::Status status = nvml->initialise();
  const bool found_nothing = status == nvml::Status::DriverNotLoaded || status == nvml::Status::GpuNotFound;
  if (found_nothing && !has_nvidia_card(places.pci_devices)) {
    return no_gpus(only, places);
  }
  if (status != nvml::Status::Success) {
    return broken_driver(*nvml, status);
  }

  GpuInventory inventory;
  inventory.driver_version = TRY(nvml->driver_version());
  inventory.driver_folder = nvml->file().parent_path();
  const int count = TRY(nvml->gpu_count());
  TRY(check_indexes(only, count));
  for (int index = 0; index < count; ++index) {
    if (only && !only->contains(index)) {
      continue;
    }
    if (const Result<NodeGpu> gpu = find_gpu(*nvml, index, places)) {
      inventory.gpus.push_back(*gpu);
    } else {
      inventory.warnings.push_back(fmt::format("GPU {} is left out: {}", index, gpu.error().message));
    }
  }
  discover_topology(*nvml, places.pci_devices, inventory.gpus);
  if (!inventory.gpus.empty()) {
    inventory.control_devices = TRY(find_control_devices(places));
  }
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
  const Failure malformed = fail(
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
