#include "platform/gpu/mig.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "platform/gpu/device_nodes.h"
#include "platform/gpu/slice_geometry.h"

namespace stoker {
namespace {

using nvml::Status;

constexpr unsigned kMaxProfiles = 64;
constexpr unsigned kMaxInstances = 64;  // of one profile, and so of its placements

}  // namespace

// Before driver 510 there are no names. One gives the memory in eighths of the size on the box.
std::string Mig::profile_name(unsigned index, const nvml::Profile& profile) const {
  nvml::NamedProfile named{.version = nvml::kProfileV2};
  if (CALL_NVML(nvml_, nvmlDeviceGetGpuInstanceProfileInfoV, device_, index, &named) == Status::Success) {
    const std::string_view name = named.name.data();
    return to_lower(name.substr(name.rfind(' ') + 1));  // after "MIG "
  }
  nvml::Memory memory{};
  double gigabytes = static_cast<double>(profile.mebibytes) / 1024;
  if (CALL_NVML(nvml_, nvmlDeviceGetMemoryInfo, device_, &memory) == Status::Success) {
    const double whole = static_cast<double>(memory.total) / static_cast<double>(gibibytes(1).value);
    gigabytes = std::ceil(8 * gigabytes / whole) / 8 * std::ceil(whole);
  }
  const bool media = index == nvml::kOneSliceWithMedia || index == nvml::kTwoSlicesWithMedia;
  return fmt::format("{}g.{}gb{}", profile.slices, std::lround(gigabytes), media ? "+me" : "");
}

// Profiles are asked for by an index, but every later call takes the id that the answer has.
std::vector<Mig::Profile> Mig::numbered_profiles() const {
  std::vector<Profile> profiles;
  for (unsigned index = 0; index < kMaxProfiles; ++index) {
    nvml::Profile profile{};
    const Status status = CALL_NVML(nvml_, nvmlDeviceGetGpuInstanceProfileInfo, device_, index, &profile);
    if (status == Status::InvalidArgument) {
      break;
    }
    std::vector<nvml::Placement> placements(kMaxInstances);
    unsigned count = kMaxInstances;
    if (status != Status::Success ||
        CALL_NVML(nvml_, nvmlDeviceGetGpuInstancePossiblePlacements_v2, device_, profile.id,
                  placements.data(), &count) != Status::Success ||
        count == 0) {
      continue;
    }
    placements.resize(std::min(count, kMaxInstances));
    MigProfile shape{.name = profile_name(index, profile),
                     .memory = mebibytes(static_cast<std::int64_t>(profile.mebibytes)),
                     .compute_slices = static_cast<int>(profile.slices),
                     .memory_slices = static_cast<int>(placements.front().size),
                     .max_instances = static_cast<int>(profile.instances)};
    for (const nvml::Placement& placement : placements) {
      shape.starts.push_back(static_cast<int>(placement.start));
    }
    std::ranges::sort(shape.starts);
    profiles.push_back({profile.id, std::move(shape)});
  }
  return profiles;
}

std::vector<MigProfile> Mig::profiles() const {
  std::vector<MigProfile> shapes;
  std::ranges::transform(numbered_profiles(), std::back_inserter(shapes), &Profile::shape);
  std::ranges::sort(shapes, {}, [](const MigProfile& shape) {
    return std::tie(shape.compute_slices, shape.memory, shape.name);
  });
  return shapes;
}

Result<Mig::Instance> Mig::identify(nvml::GpuInstance* handle, const Profile& profile) const {
  nvml::GpuInstanceInfo info{};
  TRY(nvml_.check(CALL_NVML(nvml_, nvmlGpuInstanceGetInfo, handle, &info), "read where a slice is"));
  return Instance{
      handle,
      info.id,
      static_cast<unsigned>(profile.shape.compute_slices),
      {profile.shape.name, static_cast<int>(info.placement.start), static_cast<int>(info.placement.size)}};
}

Result<std::vector<Mig::Instance>> Mig::instances() const {
  std::vector<Instance> found;
  if (TRY(nvml_.mig_mode(device_)) != MigMode::On) {
    return found;
  }
  for (const Profile& profile : numbered_profiles()) {
    std::vector<nvml::GpuInstance*> handles(kMaxInstances);
    unsigned count = kMaxInstances;
    TRY(nvml_.check(CALL_NVML(nvml_, nvmlDeviceGetGpuInstances, device_, profile.id, handles.data(), &count),
                    "list its slices"));
    handles.resize(std::min(count, kMaxInstances));
    for (nvml::GpuInstance* handle : handles) {
      found.push_back(TRY(identify(handle, profile)));
    }
  }
  std::ranges::sort(found, {}, [](const Instance& instance) { return instance.slice.start; });
  return found;
}

std::vector<nvml::ComputeProfile> Mig::compute_profiles(const Instance& instance) const {
  std::vector<nvml::ComputeProfile> profiles;
  Status status = Status::Success;
  for (unsigned index = 0; index < kMaxProfiles && status != Status::InvalidArgument; ++index) {
    nvml::ComputeProfile profile{};
    status = CALL_NVML(nvml_, nvmlGpuInstanceGetComputeInstanceProfileInfo, instance.handle, index,
                       nvml::kSharedEngines, &profile);
    if (status == Status::Success) {
      profiles.push_back(profile);
    }
  }
  return profiles;
}

Result<std::vector<nvml::ComputeInstance*>> Mig::compute_instances(
    const Instance& instance, const nvml::ComputeProfile& profile) const {
  std::vector<nvml::ComputeInstance*> handles(kMaxInstances);
  unsigned count = kMaxInstances;
  TRY(nvml_.check(CALL_NVML(nvml_, nvmlGpuInstanceGetComputeInstances, instance.handle, profile.id,
                            handles.data(), &count),
                  "list a slice's compute instances"));
  handles.resize(std::min(count, kMaxInstances));
  return handles;
}

Result<nvml::ComputeProfile> Mig::filling_profile(const Instance& instance) const {
  std::vector<nvml::ComputeProfile> profiles = compute_profiles(instance);
  std::erase_if(profiles, [&](const auto& profile) { return profile.slices != instance.compute_slices; });
  if (profiles.empty()) {
    return fail(ErrorCode::Unavailable, "the driver has no compute instance that fills {}",
                slice_name(instance.slice));
  }
  return std::ranges::max(profiles, {}, &nvml::ComputeProfile::multiprocessors);
}

Result<CutSlice> Mig::describe(const Instance& instance) const {
  CutSlice cut{instance.slice};
  nvml::Device* part = nullptr;
  for (nvml::Device* candidate : nvml_.mig_devices(device_)) {
    unsigned id = 0;
    if (CALL_NVML(nvml_, nvmlDeviceGetGpuInstanceId, candidate, &id) == Status::Success &&
        id == instance.id) {
      part = candidate;
      std::ranges::transform(nvml_.processes(part), std::back_inserter(cut.processes), &GpuProcess::pid);
    }
  }
  if (part == nullptr || TRY(compute_instances(instance, TRY(filling_profile(instance)))).empty()) {
    return cut;
  }
  unsigned minor = 0;
  unsigned compute_id = 0;
  TRY(nvml_.check(CALL_NVML(nvml_, nvmlDeviceGetMinorNumber, device_, &minor), "read its device number"));
  TRY(nvml_.check(CALL_NVML(nvml_, nvmlDeviceGetComputeInstanceId, part, &compute_id), "read a slice's id"));
  for (const std::string& capability :
       {fmt::format("gpu{}/gi{}/access", minor, instance.id),
        fmt::format("gpu{}/gi{}/ci{}/access", minor, instance.id, compute_id)}) {
    cut.devices.push_back(TRY(capability_device(brief_.proc, brief_.devices, capability)));
  }
  cut.uuid = TRY(nvml_.uuid(part));
  return cut;
}

Result<std::vector<CutSlice>> Mig::list() const {
  std::vector<CutSlice> slices;
  for (const Instance& instance : TRY(instances())) {
    slices.push_back(TRY(describe(instance)));
  }
  return slices;
}

std::optional<Slice> Mig::slice_with_id(unsigned gpu_instance) const {
  const std::vector<Instance> all = instances().value_or(std::vector<Instance>());
  const auto found = std::ranges::find(all, gpu_instance, &Instance::id);
  return found == all.end() ? std::nullopt : std::optional(found->slice);
}

Result<CutSlice> Mig::fill(const Instance& instance) const {
  const unsigned profile = TRY(filling_profile(instance)).id;
  nvml::ComputeInstance* made = nullptr;
  TRY(nvml_.check(CALL_NVML(nvml_, nvmlGpuInstanceCreateComputeInstance, instance.handle, profile, &made),
                  "make its compute instance"));
  CutSlice cut = TRY(describe(instance));
  if (cut.uuid.empty()) {
    return fail(ErrorCode::Unavailable, "the driver made it, but does not list it");
  }
  return cut;
}

Result<CutSlice> Mig::cut(const Slice& slice) const {
  const std::vector<Profile> profiles = numbered_profiles();
  const auto profile =
      std::ranges::find(profiles, slice.profile, [](const Profile& one) { return one.shape.name; });
  if (profile == profiles.end() || profile->shape.memory_slices != slice.size ||
      std::ranges::count(profile->shape.starts, slice.start) == 0) {
    return fail(ErrorCode::InvalidInput, "the driver has no place for {}", slice_name(slice));
  }
  const nvml::Placement placement{static_cast<unsigned>(slice.start), static_cast<unsigned>(slice.size)};
  nvml::GpuInstance* handle = nullptr;
  TRY(nvml_.check(
      CALL_NVML(nvml_, nvmlDeviceCreateGpuInstanceWithPlacement, device_, profile->id, &placement, &handle),
      "make its GPU instance"));
  const Instance instance = TRY(identify(handle, *profile));
  Result<CutSlice> filled = fill(instance);
  if (!filled) {
    std::ignore = destroy(instance);
  }
  return filled;
}

Result<> Mig::destroy(const Instance& instance) const {
  const std::string action = fmt::format("destroy {}", slice_name(instance.slice));
  for (const nvml::ComputeProfile& profile : compute_profiles(instance)) {
    for (nvml::ComputeInstance* part : TRY(compute_instances(instance, profile))) {
      TRY(nvml_.check(CALL_NVML(nvml_, nvmlComputeInstanceDestroy, part), action));
    }
  }
  return nvml_.check(CALL_NVML(nvml_, nvmlGpuInstanceDestroy, instance.handle), action);
}

Result<> Mig::destroy(const Slice& slice) const {
  for (const Instance& instance : TRY(instances())) {
    if (instance.slice == slice) {
      return destroy(instance);
    }
  }
  return {};
}

// No slice is destroyed unless all can be.
Result<> Mig::drain() const {
  std::vector<nvml::Device*> devices = nvml_.mig_devices(device_);
  devices.push_back(device_);
  for (nvml::Device* device : devices) {
    if (const std::vector<GpuProcess> processes = nvml_.processes(device); !processes.empty()) {
      return fail(ErrorCode::Conflict, "process {} uses it; end that process", processes.front().pid);
    }
  }
  for (const Instance& instance : TRY(instances())) {
    TRY(destroy(instance));
  }
  return {};
}

Result<> Mig::set_mode(bool on) const {
  const unsigned wanted = on ? nvml::kMigEnabled : nvml::kMigDisabled;
  unsigned current = 0;
  unsigned pending = 0;
  const auto read_mode = [&] {
    return nvml_.check(CALL_NVML(nvml_, nvmlDeviceGetMigMode, device_, &current, &pending),
                       "read its MIG mode");
  };
  TRY(read_mode());
  if (current == wanted && pending == wanted) {
    return {};
  }
  const unsigned before = current;
  if (current != wanted) {
    TRY(drain());
  }
  Status activation = Status::Success;
  Status status = CALL_NVML(nvml_, nvmlDeviceSetMigMode, device_, wanted, &activation);
  status = status == Status::Success ? activation : status;
  // After a reset the handle may be stale, so a mode that cannot be read is no failure.
  if (status == Status::Success && (!read_mode() || current == wanted)) {
    return {};
  }
  // Left pending, the mode would change at some later reset, under whatever the scheduler believes by then.
  CALL_NVML(nvml_, nvmlDeviceSetMigMode, device_, before, &activation);
  switch (status) {
    case Status::InUse:
      return fail(ErrorCode::Conflict,
                  "another program has it open; stop monitors such as DCGM, nvsm or `nvidia-smi -l`");
    case Status::NoPermission:
      return fail(ErrorCode::Forbidden,
                  "the driver does not permit it; run the agent as root on the host itself");
    case Status::Success:
    case Status::ResetRequired:
      return fail(ErrorCode::Unavailable,
                  "that takes a reset, which the driver cannot do here; run `sudo nvidia-smi -i {} -mig {}` "
                  "and reboot",
                  brief_.index, wanted);
    default:
      return nvml_.check(status, "set the mode");
  }
}

}  // namespace stoker
