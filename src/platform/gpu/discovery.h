#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "core/model/device_node.h"
#include "core/model/gpu.h"
#include "platform/os/file.h"
#include "protocol/gpu_helper_messages.h"

namespace stoker {

// How long the driver may take.
struct DriverLimits {
  Duration start = 60s;  // of a helper: without persistence mode, that wakes every GPU
  Duration call = 15s;
  Duration sample = 2s;  // that a round of samples waits for its slowest GPU
  Duration mode_change = 60s;
  Duration errand = 60s;
  Duration exit = 20s;  // of a helper that was killed
  Duration first_restart = 1s;
  Duration last_restart = 60s;
};

// Where to look for the driver. Only tests look elsewhere.
struct DriverPlaces {
  std::string library = "libnvidia-ml.so.1";
  std::string modprobe = "nvidia-modprobe";
  Path devices = "/dev";
  Path pci_devices = "/sys/bus/pci/devices";
  Path proc = "/proc";
  std::string cuda_library = "libcuda.so.1";
  DriverLimits limits;
};

struct GpuInventory {
  std::vector<NodeGpu> gpus;
  std::vector<DeviceNode> control_devices;  // that a user of any GPU needs: nvidiactl, nvidia-uvm, ...
  std::string driver_version;               // empty without a driver
  std::vector<std::string> warnings;        // about GPUs that were left out
  Path driver_folder;                       // where the NVML that answered is, with links resolved
  Checkpoints checkpoints = Checkpoints::SameModel;
  std::string checkpoints_note;           // why no more than that
  std::optional<Path> capability_folder;  // /dev/nvidia-caps, if a real GPU has MIG
  DriverPlaces places;
};

// Asks NVML. A machine without the driver has no GPUs, which is no failure; a driver that is broken is one.
// `only` picks GPUs by index. The calls are made in helper processes, under `places.limits`.
Result<GpuInventory> discover_gpus(const std::optional<std::set<int>>& only, const DriverPlaces& places = {});

// From text such as "2xA100-80GB" or "1xL4,2xT4". `node_name` keeps the UUIDs stable and distinct.
Result<GpuInventory> simulate_gpus(std::string_view text, std::string_view node_name);

// What a program needs to use the machine's RDMA adapters, without the devices that manage the fabric.
std::vector<DeviceNode> find_rdma_devices(const DriverPlaces& places = {});

// "0-3" or "0,2".
Result<std::set<int>> parse_gpu_indexes(std::string_view text);

// The driver's own files, for a sandbox to see at /run/stoker/nvidia: lib64 has its libraries with the links
// that ldconfig would make, and bin has nvidia-smi. The folder is made below `parent` once for each driver
// version, and anyone may read it. No hook runs, and nothing of an image is read.
Result<Path> stage_driver_files(const GpuInventory& inventory, const Path& parent);

}  // namespace stoker
