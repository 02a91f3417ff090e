#include "platform/gpu/telemetry.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "platform/os/clock.h"

namespace stoker {
namespace {

using nvml::Status;

constexpr Duration kShortestGpmInterval = 110ms;  // the driver wants over 100
constexpr unsigned kMaxUseSamples = 4096;
constexpr std::string_view kResetAdvice =
    "stop the agent, reset the GPU with `nvidia-smi -r` or reboot, then release it";

// The value is taken by reference, since it is written by the call that gives the status.
template <typename T, typename Raw>
std::optional<T> figure(Status status, const Raw& value) {
  return status == Status::Success ? std::optional(static_cast<T>(value)) : std::nullopt;
}

std::vector<Throttle> throttles_in(unsigned long long reasons) {
  constexpr std::array<std::pair<unsigned long long, Throttle>, 4> kReasons{{
      {nvml::kPowerCap, Throttle::PowerCap},
      {nvml::kSoftwareThermal | nvml::kHardwareThermal, Throttle::Thermal},
      {nvml::kHardwareSlowdown, Throttle::Hardware},
      {nvml::kPowerBrake, Throttle::PowerBrake},
  }};
  std::vector<Throttle> throttles;
  for (const auto& [mask, throttle] : kReasons) {
    if ((reasons & mask) != 0) {
      throttles.push_back(throttle);
    }
  }
  return throttles;
}

std::optional<int> percent_of(const nvml::GpmMetric& metric) {
  if (metric.status != Status::Success || !std::isfinite(metric.value)) {
    return std::nullopt;
  }
  return static_cast<int>(std::lround(std::clamp(metric.value, 0.0, 100.0)));
}

}  // namespace

GpuSample lost_sample(const std::string& uuid) {
  return {.reading = {.uuid = uuid},
          .fault =
              "the driver has lost it, as when a GPU falls off the bus; reboot the machine, then release it"};
}

Telemetry::Telemetry(const Nvml& nvml, nvml::Device* device, std::string uuid)
    : nvml_(nvml), device_(device), uuid_(std::move(uuid)) {
  nvml::GpmSupport support{nvml::kGpmSupportVersion, 0};
  CALL_NVML(nvml_, nvmlGpmQueryDeviceSupport, device_, &support);
  if (support.supported != 0 && CALL_NVML(nvml_, nvmlGpmSampleAlloc, &earlier_) == Status::Success) {
    CALL_NVML(nvml_, nvmlGpmSampleAlloc, &later_);
  }
}

Result<GpuSample> Telemetry::sample() {
  GpuSample sample{.reading = {.uuid = uuid_}};
  nvml::Memory memory{};
  const Status status = CALL_NVML(nvml_, nvmlDeviceGetMemoryInfo, device_, &memory);
  if (status == Status::GpuIsLost) {
    return lost_sample(uuid_);
  }
  if (status == Status::Unknown) {
    TRY(nvml_.check(status, "read its use of memory"));
  }
  // The older call counts what the driver sets aside for itself as used.
  nvml::MemoryV2 exact{.version = nvml::kMemoryV2};
  if (CALL_NVML(nvml_, nvmlDeviceGetMemoryInfo_v2, device_, &exact) == Status::Success) {
    sample.reading.memory_used = Bytes{static_cast<std::int64_t>(exact.used)};
  } else if (status == Status::Success) {
    sample.reading.memory_used = Bytes{static_cast<std::int64_t>(memory.used)};
  }
  read_use(sample.reading);
  read_counters(sample.reading);
  read_condition(sample.reading);
  if (nvml_.mig_mode(device_).value_or(MigMode::Either) == MigMode::On) {
    for (nvml::Device* slice : nvml_.mig_devices(device_)) {
      std::ranges::copy(nvml_.processes(slice), std::back_inserter(sample.processes));
    }
  } else {
    sample.processes = nvml_.processes(device_);
    add_compute_use(sample.processes);
  }
  sample.fault = status == Status::ResetRequired
                     ? fmt::format("the driver says that it needs a reset; {}", kResetAdvice)
                     : fault();
  return sample;
}

void Telemetry::read_use(GpuReading& reading) const {
  nvml::Utilization busy{};
  const Status status = CALL_NVML(nvml_, nvmlDeviceGetUtilizationRates, device_, &busy);
  reading.compute_pct = figure<int>(status, busy.gpu);
  reading.memory_bandwidth_pct = figure<int>(status, busy.memory);
  unsigned value = 0;
  unsigned period = 0;
  reading.encoder_pct =
      figure<int>(CALL_NVML(nvml_, nvmlDeviceGetEncoderUtilization, device_, &value, &period), value);
  reading.decoder_pct =
      figure<int>(CALL_NVML(nvml_, nvmlDeviceGetDecoderUtilization, device_, &value, &period), value);
}

// From Hopper on, GPM gives the true bandwidth in place of the time that memory was busy, and works under
// MIG.
void Telemetry::read_counters(GpuReading& reading) {
  if (later_ == nullptr || (earlier_taken_ && now() - *earlier_taken_ < kShortestGpmInterval) ||
      CALL_NVML(nvml_, nvmlGpmSampleGet, device_, later_) != Status::Success) {
    return;
  }
  nvml::GpmMetrics asked{nvml::kGpmMetricsVersion, 2, earlier_, later_, {}};
  nvml::GpmMetric& busy = asked.metrics[0];
  nvml::GpmMetric& bandwidth = asked.metrics[1];
  busy.id = nvml::kGpmBusy;
  bandwidth.id = nvml::kGpmBandwidth;
  if (earlier_taken_ && CALL_NVML(nvml_, nvmlGpmMetricsGet, &asked) == Status::Success) {
    if (!reading.compute_pct) {
      reading.compute_pct = percent_of(busy);
    }
    if (const std::optional<int> percent = percent_of(bandwidth)) {
      reading.memory_bandwidth_pct = percent;
    }
  }
  std::swap(earlier_, later_);
  earlier_taken_ = now();
}

void Telemetry::read_condition(GpuReading& reading) const {
  unsigned value = 0;
  nvml::Temperature temperature{nvml::kTemperatureV1, nvml::kCoreSensor, 0};
  reading.temperature_c =
      figure<int>(CALL_NVML(nvml_, nvmlDeviceGetTemperatureV, device_, &temperature), temperature.celsius);
  if (!reading.temperature_c) {
    reading.temperature_c =
        figure<int>(CALL_NVML(nvml_, nvmlDeviceGetTemperature, device_, nvml::kCoreSensor, &value), value);
  }
  reading.power_mw = figure<std::int64_t>(CALL_NVML(nvml_, nvmlDeviceGetPowerUsage, device_, &value), value);
  reading.power_limit_mw =
      figure<std::int64_t>(CALL_NVML(nvml_, nvmlDeviceGetEnforcedPowerLimit, device_, &value), value);
  reading.sm_clock_mhz =
      figure<int>(CALL_NVML(nvml_, nvmlDeviceGetClockInfo, device_, nvml::kSmClock, &value), value);
  unsigned long long reasons = 0;
  if (CALL_NVML(nvml_, nvmlDeviceGetCurrentClocksEventReasons, device_, &reasons) == Status::Success ||
      CALL_NVML(nvml_, nvmlDeviceGetCurrentClocksThrottleReasons, device_, &reasons) == Status::Success) {
    reading.throttles = throttles_in(reasons);
  }
}

// The driver keeps samples only of processes that did something, so one without any was idle.
void Telemetry::add_compute_use(std::vector<GpuProcess>& processes) {
  if (processes.empty()) {
    return;
  }
  std::vector<nvml::ProcessUse> uses(kMaxUseSamples);
  unsigned count = kMaxUseSamples;
  const Status status =
      CALL_NVML(nvml_, nvmlDeviceGetProcessUtilization, device_, uses.data(), &count, use_seen_until_);
  if (status != Status::Success && status != Status::NotFound) {
    return;
  }
  uses.resize(status == Status::Success ? std::min(count, kMaxUseSamples) : 0);
  for (GpuProcess& process : processes) {
    unsigned sum = 0;
    unsigned samples = 0;
    for (const nvml::ProcessUse& use : uses) {
      if (static_cast<pid_t>(use.pid) == process.pid && use.compute <= 100) {
        sum += use.compute;
        ++samples;
        use_seen_until_ = std::max(use_seen_until_, use.time);
      }
    }
    process.compute_pct = static_cast<int>(sum / std::max(samples, 1U));
  }
}

// A remap that is only pending endangers nothing, even though the driver may advise a reset for it.
std::optional<std::string> Telemetry::fault() const {
  unsigned corrected = 0;
  unsigned uncorrected = 0;
  unsigned pending = 0;
  unsigned failed = 0;
  if (CALL_NVML(nvml_, nvmlDeviceGetRemappedRows, device_, &corrected, &uncorrected, &pending, &failed) !=
      Status::Success) {
    failed = nvml_.field(device_, nvml::kRemapFailureField).value_or(0);
  }
  if (failed != 0) {
    return "it failed to remap a bad row of its memory; run NVIDIA's field diagnostic, and replace the GPU "
           "if that fails";
  }
  const unsigned action = nvml_.field(device_, nvml::kRecoveryActionField).value_or(0);
  if (action == nvml::kRebootNode) {
    return "the driver advises a reboot; reboot the machine, then release it";
  }
  if (action == nvml::kResetGpu || action == nvml::kDrainP2p ||
      (action == nvml::kDrainAndReset && pending == 0)) {
    return fmt::format("the driver advises a reset (recovery action {}); {}", action, kResetAdvice);
  }
  return std::nullopt;
}

}  // namespace stoker
