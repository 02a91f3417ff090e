#pragma once

#include <optional>
#include <string>

#include "platform/gpu/nvml.h"

namespace stoker {

// Samples one GPU, in a helper process. Some figures cover the time since the last sample.
class Telemetry {
 public:
  Telemetry(const Nvml& nvml, nvml::Device* device, std::string uuid);

  Result<GpuSample> sample();  // fails only with an error that the driver cannot name

 private:
  void read_use(GpuReading& reading) const;
  void read_counters(GpuReading& reading);
  void read_condition(GpuReading& reading) const;
  void add_compute_use(std::vector<GpuProcess>& processes);
  std::optional<std::string> fault() const;

  Nvml nvml_;
  nvml::Device* device_;
  std::string uuid_;
  unsigned long long use_seen_until_ = 0;
  nvml::GpmSample* earlier_ = nullptr;  // both null without GPM
  nvml::GpmSample* later_ = nullptr;
  std::optional<Time> earlier_taken_;
};

// For a GPU that has left the bus.
GpuSample lost_sample(const std::string& uuid);

}  // namespace stoker
