#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/id.h"
#include "base/units.h"

namespace stoker {

// Why a GPU runs below its clocks.
enum class Throttle : std::uint8_t { PowerCap, Thermal, Hardware, PowerBrake };

// One GPU's telemetry at one moment. A figure that its driver does not give is absent.
struct GpuReading {
  std::string uuid;
  std::optional<int> compute_pct;  // of the time in which any kernel ran
  std::optional<int> memory_bandwidth_pct;
  std::optional<int> encoder_pct;
  std::optional<int> decoder_pct;
  std::optional<Bytes> memory_used;
  std::optional<Bytes> foreign_memory;  // used by processes that are not Stoker's
  std::optional<int> temperature_c;
  std::optional<std::int64_t> power_mw;
  std::optional<std::int64_t> power_limit_mw;
  std::optional<int> sm_clock_mhz;
  std::optional<std::vector<Throttle>> throttles;
  std::optional<int> last_xid;  // an application's faults too
  std::optional<Time> last_diagnostic;
  std::optional<Duration> last_scrub;  // how long it took to overwrite its free memory

  bool operator==(const GpuReading&) const = default;
};

// What the driver says that a replica's processes use, over all its GPUs.
struct ReplicaGpuUse {
  ReplicaId replica;
  Bytes memory;
  std::optional<int> compute_pct;

  bool operator==(const ReplicaGpuUse&) const = default;
};

// A node sends these every few seconds. Each replaces the last.
struct GpuReadings {
  static constexpr std::string_view kType = "gpu_readings";
  std::vector<GpuReading> gpus;
  std::vector<ReplicaGpuUse> replicas;
};

// A fault of the hardware. Its node starts nothing on that GPU, and tells each new connection of it, until
// GpuOrders name the GPU as quarantined.
struct GpuFault {
  static constexpr std::string_view kType = "gpu_fault";
  std::string uuid;
  std::string reason;  // what happened, and what the administrator should do
  Time time;

  bool operator==(const GpuFault&) const = default;
};

// The GPU gets no work until an administrator releases it, even if it leaves its node and comes back.
struct Quarantine {
  std::string uuid;
  NodeId node;
  std::string reason;
  Time since;

  bool operator==(const Quarantine&) const = default;
};

// What a node may do with its GPUs. It is sent after each hello, before any start, and when it changes.
struct GpuOrders {
  static constexpr std::string_view kType = "gpu_orders";
  std::vector<std::string> quarantined;  // one that leaves this list was released, and is checked again
  bool change_mig_mode = false;

  bool operator==(const GpuOrders&) const = default;
};

enum class InjectedFault : std::uint8_t {
  Xid,
  Lost,        // it stops answering
  Diagnostic,  // its diagnostics fail
  Throttle,    // it is too hot
  Saturate,    // something else keeps it busy
  Clear,       // it is well again
};

// For simulated GPUs alone.
struct InjectGpuFault {
  static constexpr std::string_view kType = "inject_gpu_fault";
  std::string uuid;
  InjectedFault fault = InjectedFault::Xid;
  int xid = 0;
};

}  // namespace stoker
