#pragma once

#include <dlfcn.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "platform/gpu/nvml_api.h"
#include "platform/os/file.h"
#include "protocol/gpu_helper_messages.h"

// Keeps a function's name and its type from drifting apart.
#define CALL_NVML(library, function, ...) \
  (library).call<decltype(::stoker::nvml::function)>(#function __VA_OPT__(, ) __VA_ARGS__)

namespace stoker {

// NVIDIA's management library, for helper processes alone: any call may hang. It stays loaded until they
// exit.
class Nvml {
 public:
  using Text = std::array<char, nvml::kTextBytes>;

  static std::optional<Nvml> load(const std::string& library);

  // A function that the library lacks is NotSupported.
  template <typename Function, typename... Args>
  nvml::Status call(const char* name, Args... args) const {
    auto* function = reinterpret_cast<Function*>(dlsym(library_, name));
    const nvml::Status status = function != nullptr ? function(args...) : nvml::Status::NotSupported;
    return status == nvml::Status::FunctionNotFound ? nvml::Status::NotSupported : status;
  }

  Path file() const;  // with links resolved
  std::string describe(nvml::Status status) const;

  // "cannot ACTION: ...". What is in use or has no room is a Conflict, and a GPU that is lost is NotFound.
  Result<> check(nvml::Status status, std::string_view action) const;

  Result<int> gpu_count() const;
  Result<std::string> uuid(nvml::Device* device) const;
  // Tries `index` first, since a search by UUID fails if any GPU is lost. Without a UUID, only that.
  Result<nvml::Device*> find(int index, const std::string& wanted_uuid) const;

  std::optional<unsigned> field(nvml::Device* device, unsigned id) const;
  Result<MigMode> mig_mode(nvml::Device* device) const;
  std::vector<nvml::Device*> mig_devices(nvml::Device* device) const;
  std::vector<GpuProcess> processes(nvml::Device* gpu_or_slice) const;

 private:
  explicit Nvml(void* library) : library_(library) {}

  void* library_;
};

}  // namespace stoker
