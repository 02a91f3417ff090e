#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/units.h"
#include "core/model/gpu.h"
#include "platform/gpu/nvml_api.h"
#include "platform/os/file.h"

namespace stoker {

struct NvmlGpu {
  std::string name;  // such as "NVIDIA A100-SXM4-80GB"
  std::string uuid;
  Bytes memory;
  int minor = 0;  // the N of /dev/nvidiaN, which need not be its index
  bool mig_enabled = false;
};

struct NvmlWiring {
  std::string pci_address;                // as sysfs writes it
  std::vector<std::string> nvlink_peers;  // the PCI address at the far end of each direct link
  int links_to_switches = 0;
};

// NVIDIA's management library, loaded at run time. The destructor shuts it down and unloads it.
class Nvml {
 public:
  // Null if there is no such library.
  static std::unique_ptr<Nvml> load(const std::string& library);
  ~Nvml();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  Path file() const;  // with links resolved
  std::string describe(nvml::Status status) const;

  nvml::Status initialise();  // before any of those below
  Result<std::string> driver_version() const;
  Result<int> gpu_count() const;
  Result<NvmlGpu> gpu(int index) const;
  std::optional<NvmlWiring> wiring(int index) const;
  std::optional<PciePath> pcie_path(int index, int other_index) const;

 private:
  explicit Nvml(void* library) : library_(library) {}

  // A function that the library lacks is NotSupported.
  template <typename Function, typename... Args>
  nvml::Status call(const char* name, Args... args) const;
  nvml::Device* find(int index) const;  // null if it does not answer
  void add_nvlink(NvmlWiring& wiring, nvml::Device* device, unsigned link) const;
  Result<> check(nvml::Status status, std::string_view wanted) const;

  void* library_;
  bool initialised_ = false;
};

}  // namespace stoker
