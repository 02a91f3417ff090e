#include "platform/gpu/nvml.h"

#include <link.h>

#include <algorithm>
#include <map>

namespace stoker {

using nvml::Status;

namespace {

constexpr unsigned kUsualProcesses = 64;
constexpr unsigned kMaxProcesses = 65536;

// More may start between the call that counts them and the one that lists them.
template <typename List>
std::optional<std::vector<nvml::Process>> list_processes(List list) {
  for (unsigned room = kUsualProcesses; room <= kMaxProcesses; room *= 4) {
    std::vector<nvml::Process> found(room);
    unsigned count = room;
    const Status status = list(&count, found.data());
    if (status == Status::Success) {
      found.resize(std::min(count, room));
      return found;
    }
    if (status != Status::InsufficientSize) {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Nvml> Nvml::load(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  return handle != nullptr ? std::optional(Nvml(handle)) : std::nullopt;
}

Path Nvml::file() const {
  link_map* loaded = nullptr;
  CHECK(dlinfo(library_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0);
  std::error_code ignored;
  return std::filesystem::weakly_canonical(loaded->l_name, ignored);
}

std::string Nvml::describe(Status status) const {
  auto* to_text = reinterpret_cast<decltype(nvml::nvmlErrorString)*>(dlsym(library_, "nvmlErrorString"));
  const char* text = to_text != nullptr ? to_text(status) : nullptr;
  return fmt::format("{} (NVML error {})", text != nullptr ? text : "Unknown Error",
                     static_cast<int>(status));
}

Result<> Nvml::check(Status status, std::string_view action) const {
  if (status == Status::Success) {
    return {};
  }
  ErrorCode code = status == Status::GpuIsLost ? ErrorCode::NotFound : ErrorCode::Unavailable;
  if (status == Status::InUse || status == Status::InsufficientResources) {
    code = ErrorCode::Conflict;
  } else if (status == Status::Unknown) {
    code = ErrorCode::Internal;
  }
  return fail(code, "cannot {}: {}", action, describe(status));
}

Result<int> Nvml::gpu_count() const {
  unsigned count = 0;
  TRY(check(CALL_NVML(*this, nvmlDeviceGetCount_v2, &count), "read the number of GPUs"));
  return static_cast<int>(count);
}

Result<std::string> Nvml::uuid(nvml::Device* device) const {
  Text text{};
  TRY(check(CALL_NVML(*this, nvmlDeviceGetUUID, device, text.data(), nvml::kTextBytes), "read its UUID"));
  return std::string(text.data());
}

Result<nvml::Device*> Nvml::find(int index, const std::string& wanted_uuid) const {
  // Null if it is another GPU.
  const auto look_at = [&](int place) -> Result<nvml::Device*> {
    nvml::Device* device = nullptr;
    TRY(check(CALL_NVML(*this, nvmlDeviceGetHandleByIndex_v2, static_cast<unsigned>(place), &device),
              "read its state"));
    return wanted_uuid.empty() || TRY(uuid(device)) == wanted_uuid ? device : nullptr;
  };
  const int count = TRY(gpu_count());
  Result<nvml::Device*> usual = index < count ? look_at(index) : nullptr;
  if (usual.value_or(nullptr) != nullptr) {
    return usual;
  }
  // GPUs are numbered anew when one leaves.
  for (int place = 0; place < count && !wanted_uuid.empty(); ++place) {
    if (nvml::Device* device = look_at(place).value_or(nullptr)) {
      return device;
    }
  }
  if (!usual) {
    return usual;
  }
  return fail(ErrorCode::NotFound, "the driver no longer lists it");
}

std::optional<unsigned> Nvml::field(nvml::Device* device, unsigned id) const {
  nvml::Field field{.id = id, .status = Status::NotSupported};
  if (CALL_NVML(*this, nvmlDeviceGetFieldValues, device, 1, &field) != Status::Success ||
      field.status != Status::Success) {
    return std::nullopt;
  }
  return static_cast<unsigned>(field.value);
}

Result<MigMode> Nvml::mig_mode(nvml::Device* device) const {
  unsigned current = 0;
  unsigned pending = 0;
  const Status status = CALL_NVML(*this, nvmlDeviceGetMigMode, device, &current, &pending);
  if (status == Status::NotSupported) {
    return MigMode::Either;
  }
  TRY(check(status, "read its MIG mode"));
  return current == nvml::kMigEnabled ? MigMode::On : MigMode::Off;
}

std::vector<nvml::Device*> Nvml::mig_devices(nvml::Device* device) const {
  unsigned most = 0;
  CALL_NVML(*this, nvmlDeviceGetMaxMigDeviceCount, device, &most);
  std::vector<nvml::Device*> slices;
  for (unsigned index = 0; index < most; ++index) {
    nvml::Device* slice = nullptr;
    if (CALL_NVML(*this, nvmlDeviceGetMigDeviceHandleByIndex, device, index, &slice) == Status::Success) {
      slices.push_back(slice);
    }
  }
  return slices;
}

std::vector<GpuProcess> Nvml::processes(nvml::Device* gpu_or_slice) const {
  auto compute = list_processes([&](unsigned* count, nvml::Process* found) {
    const Status status =
        CALL_NVML(*this, nvmlDeviceGetComputeRunningProcesses_v3, gpu_or_slice, count, found);
    return status != Status::NotSupported
               ? status
               : CALL_NVML(*this, nvmlDeviceGetComputeRunningProcesses_v2, gpu_or_slice, count, found);
  });
  auto graphics = list_processes([&](unsigned* count, nvml::Process* found) {
    return CALL_NVML(*this, nvmlDeviceGetGraphicsRunningProcesses_v3, gpu_or_slice, count, found);
  });
  // One that does both is in both lists, with the same memory.
  std::map<pid_t, Bytes> memory;
  for (const auto& list : {compute, graphics}) {
    for (const nvml::Process& process : list.value_or(std::vector<nvml::Process>())) {
      Bytes& used = memory[static_cast<pid_t>(process.pid)];
      if (process.memory != nvml::kUnknownMemory) {
        used = std::max(used, Bytes{static_cast<std::int64_t>(process.memory)});
      }
    }
  }
  std::vector<GpuProcess> found;
  found.reserve(memory.size());
  for (const auto& [pid, used] : memory) {
    found.push_back({pid, used});
  }
  return found;
}

}  // namespace stoker
