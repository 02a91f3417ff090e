#include "platform/gpu/survey.h"

#include <algorithm>

#include "base/text.h"
#include "platform/gpu/device_nodes.h"
#include "platform/gpu/mig.h"
#include "platform/gpu/model_name.h"

namespace stoker {
namespace {

using nvml::Status;

constexpr std::string_view kNvidiaPciVendor = "0x10de";
constexpr std::string_view kDisplayPciClass = "0x03";
constexpr int kFirstDriverWithCheckpoints = 570;
constexpr int kFirstDriverWithRemapping = 580;
#ifdef __x86_64__
constexpr bool kCpuHasCheckpoints = true;
#else
constexpr bool kCpuHasCheckpoints = false;
#endif

Failure broken_driver(const Nvml& nvml, Status status) {
  if (status == Status::VersionMismatch) {
    return fail(ErrorCode::Unavailable,
                "the NVIDIA kernel module and {} are of different versions, as after a driver upgrade; "
                "reboot to load the new module",
                nvml.file());
  }
  if (status == Status::DriverNotLoaded) {
    return fail(ErrorCode::Unavailable,
                "this machine has an NVIDIA card, but the driver's kernel module is not loaded; run "
                "`sudo modprobe nvidia`, and reinstall the driver for this kernel if that fails");
  }
  return fail(ErrorCode::Unavailable, "the NVIDIA driver does not answer: {}; check that `nvidia-smi` works",
              nvml.describe(status));
}

std::pair<Checkpoints, std::string> checkpoints_of(const std::string& version, const std::string& library) {
  const std::int64_t major = parse_integer(cut(version, '.').first).value_or(0);
  if (!kCpuHasCheckpoints) {
    return {Checkpoints::Unsupported, "NVIDIA's driver saves GPU memory only on x86-64"};
  }
  if (major < kFirstDriverWithCheckpoints) {
    return {Checkpoints::Unsupported, fmt::format("driver {} cannot save GPU memory; {} and later can",
                                                  version, kFirstDriverWithCheckpoints)};
  }
  void* cuda = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  for (const std::string_view step : {"Lock", "Checkpoint", "Restore", "Unlock", "GetState"}) {
    const std::string name = fmt::format("cuCheckpointProcess{}", step);
    if (cuda == nullptr || dlsym(cuda, name.c_str()) == nullptr) {
      return {Checkpoints::Unsupported, fmt::format("the driver's {} is missing or lacks {}", library, name)};
    }
  }
  if (major < kFirstDriverWithRemapping) {
    return {Checkpoints::SameGpu,
            fmt::format("driver {} restores a replica only on the GPU that it left; {} and later can move it",
                        version, kFirstDriverWithRemapping)};
  }
  return {Checkpoints::SameModel, ""};
}

}  // namespace

bool has_nvidia_card(const Path& pci_devices) {
  const auto is_nvidia_card = [&](const std::string& name) {
    return read_file(pci_devices / name / "vendor").value_or("").starts_with(kNvidiaPciVendor) &&
           read_file(pci_devices / name / "class").value_or("").starts_with(kDisplayPciClass);
  };
  return std::ranges::any_of(list_folder(pci_devices).value_or(std::vector<std::string>{}), is_nvidia_card);
}

Result<std::optional<Nvml>> start_nvml(const helper::Brief& brief) {
  const std::optional<Nvml> nvml = Nvml::load(brief.nvml_library);
  // The CUDA toolkit has a stub to link against.
  if (!nvml || nvml->file().parent_path().filename() == "stubs") {
    return std::nullopt;
  }
  const Status status = CALL_NVML(*nvml, nvmlInit_v2);
  const bool found_nothing = status == Status::DriverNotLoaded || status == Status::GpuNotFound;
  if (found_nothing && !has_nvidia_card(brief.pci_devices)) {
    return std::nullopt;
  }
  if (status != Status::Success) {
    return broken_driver(*nvml, status);
  }
  return nvml;
}

Result<helper::Surveyed> survey_driver(const Nvml& nvml, const helper::Brief& brief) {
  Nvml::Text version{};
  TRY(nvml.check(CALL_NVML(nvml, nvmlSystemGetDriverVersion, version.data(), nvml::kTextBytes),
                 "read the NVIDIA driver's version"));
  helper::Surveyed found{.driver_version = version.data(), .driver_folder = nvml.file().parent_path()};
  found.gpus = TRY(nvml.gpu_count());
  std::tie(found.checkpoints, found.checkpoints_note) =
      checkpoints_of(found.driver_version, brief.cuda_library);
  return found;
}

Result<NodeGpu> describe_gpu(const Nvml& nvml, nvml::Device* device, const helper::Brief& brief) {
  Gpu gpu{.index = brief.index};
  Nvml::Text name{};
  unsigned minor = 0;
  gpu.uuid = TRY(nvml.uuid(device));
  TRY(nvml.check(CALL_NVML(nvml, nvmlDeviceGetName, device, name.data(), nvml::kTextBytes), "read its name"));
  TRY(nvml.check(CALL_NVML(nvml, nvmlDeviceGetMinorNumber, device, &minor), "read its device number"));
  gpu.mig_mode = TRY(nvml.mig_mode(device));
  if (gpu.mig_mode != MigMode::Either) {
    gpu.mig_profiles = Mig(nvml, device, brief).profiles();
  }
  // Under MIG, only a privileged caller may ask about the whole GPU's memory.
  nvml::Memory memory{};
  const Status status = CALL_NVML(nvml, nvmlDeviceGetMemoryInfo, device, &memory);
  if (status == Status::Success) {
    gpu.memory = Bytes{static_cast<std::int64_t>(memory.total)};
  } else if (!gpu.mig_profiles.empty()) {
    gpu.memory = std::ranges::max(gpu.mig_profiles, {}, &MigProfile::memory).memory;
  } else if (status != Status::NoPermission || gpu.mig_mode != MigMode::On) {
    TRY(nvml.check(status, "read its memory size"));
  }
  gpu.model = short_model_name(name.data(), gpu.memory);
  const DeviceNode node = TRY(find_device(Path(brief.devices) / fmt::format("nvidia{}", minor)));
  return NodeGpu{std::move(gpu), node};
}

}  // namespace stoker
