#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/model/device_node.h"
#include "core/model/gpu.h"
#include "core/model/gpu_health.h"
#include "core/model/node.h"
#include "protocol/json.h"

// Between an agent and the helper processes that call NVIDIA's libraries for it: one JSON message a line.
// Both are the same executable.
namespace stoker {

struct NodeGpu {
  Gpu gpu;
  std::optional<DeviceNode> device;  // /dev/nvidiaN; none if simulated

  bool operator==(const NodeGpu&) const = default;
};

struct GpuProcess {
  pid_t pid = 0;
  Bytes memory;
  std::optional<int> compute_pct;
};

// What the driver says of one GPU. It fills in only the reading's figures that come from the hardware.
struct GpuSample {
  GpuReading reading;
  std::vector<GpuProcess> processes;  // on its slices too
  std::optional<std::string> fault;   // lost, hung, a failed row remap, or the driver's advice to reset it
};

struct XidEvent {
  static constexpr std::string_view kType = "xid";
  std::string uuid;  // of the GPU
  int xid = 0;
  std::optional<Slice> slice;
};

// A slice that exists.
struct CutSlice {
  Slice slice;
  std::string uuid;                 // MIG-..., as CUDA knows it; empty unless one compute instance fills it
  std::vector<DeviceNode> devices;  // its capabilities, below /dev/nvidia-caps
  std::vector<pid_t> processes;
};

namespace helper {

// A helper's argument: where the driver is, and which GPU the helper is for, if any.
struct Brief {
  std::string nvml_library;
  std::string cuda_library;
  std::string devices;
  std::string pci_devices;
  std::string proc;
  int index = 0;
  std::string uuid;  // of a GPU, or for a diagnostic or a scrub, of a slice; empty until it is discovered
};

// No answer: its library is ready, so the wait from here on is for the request alone.
struct Started {
  static constexpr std::string_view kType = "started";
};

struct Done {
  static constexpr std::string_view kType = "done";
};

struct Failed {
  static constexpr std::string_view kType = "failed";
  Error error;
};

struct Surveyed {
  static constexpr std::string_view kType = "surveyed";
  std::string driver_version;  // empty without a driver
  std::string driver_folder;
  int gpus = 0;
  Checkpoints checkpoints = Checkpoints::SameModel;
  std::string checkpoints_note;
};

struct Described {
  static constexpr std::string_view kType = "described";
  std::vector<NodeGpu> gpus;
};

struct Sampled {
  static constexpr std::string_view kType = "sampled";
  GpuSample sample;
};

struct Listed {
  static constexpr std::string_view kType = "listed";
  std::vector<CutSlice> slices;
};

struct Scrubbed {
  static constexpr std::string_view kType = "scrubbed";
  Bytes memory;
};

// Each request gets its `Answer` or Failed, in order.
struct Survey {
  static constexpr std::string_view kType = "survey";
  using Answer = Surveyed;
};

struct Describe {
  static constexpr std::string_view kType = "describe";
  using Answer = Described;
};

// Adds their links and NUMA nodes.
struct Wire {
  static constexpr std::string_view kType = "wire";
  using Answer = Described;
  std::vector<NodeGpu> gpus;
};

// From the first of these on, the helper also sends each XidEvent.
struct Sample {
  static constexpr std::string_view kType = "sample";
  using Answer = Sampled;
};

struct List {
  static constexpr std::string_view kType = "list";
  using Answer = Listed;
};

struct Cut {
  static constexpr std::string_view kType = "cut";
  using Answer = Listed;
  Slice slice;
};

struct Destroy {
  static constexpr std::string_view kType = "destroy";
  using Answer = Done;
  Slice slice;
};

struct SetMigMode {
  static constexpr std::string_view kType = "set_mig_mode";
  using Answer = Done;
  bool on = false;
};

struct Diagnose {
  static constexpr std::string_view kType = "diagnose";
  using Answer = Done;
};

struct Scrub {
  static constexpr std::string_view kType = "scrub";
  using Answer = Scrubbed;
};

using Request = std::variant<Survey, Describe, Wire, Sample, List, Cut, Destroy, SetMigMode, Diagnose, Scrub>;
using Reply = std::variant<Started, Done, Failed, Surveyed, Described, Sampled, Listed, Scrubbed, XidEvent>;

// What a helper prints when a person runs it.
struct Probed {
  std::string driver;
  Checkpoints checkpoints = Checkpoints::SameModel;
  std::string checkpoints_note;
  std::vector<Gpu> gpus;
  std::vector<std::string> warnings;
  std::vector<GpuSample> samples;
  std::optional<Bytes> scrubbed;
  Duration took{};
};

}  // namespace helper
}  // namespace stoker
