#include "platform/gpu/simulated_driver.h"

#include <algorithm>
#include <map>
#include <set>

#include "platform/gpu/slice_geometry.h"
#include "platform/os/crypto.h"

namespace stoker {
namespace {

constexpr int kIdleTemperatureC = 33;
constexpr int kBusyTemperatureC = 68;
constexpr int kHotTemperatureC = 91;
constexpr int kIdleClockMhz = 210;
constexpr int kBusyClockMhz = 1410;
constexpr int kBusyBandwidthPct = 60;
constexpr int kIdlePowerPart = 6;  // of the limit, as a divisor
constexpr GpuProcess kStranger{1, gibibytes(1), 100};

int power_limit_watts(std::string_view model) {
  static const std::map<std::string_view, int> limits{
      {"T4", 70},         {"L4", 72},         {"L40S", 350},      {"V100", 300}, {"A30", 165},
      {"A100-40GB", 400}, {"A100-80GB", 400}, {"H100-80GB", 700}, {"H200", 700}, {"B200", 1000}};
  return limits.contains(model) ? limits.at(model) : 300;
}

struct SimulatedGpu {
  NodeGpu found;
  std::set<InjectedFault> faults;
  std::vector<CutSlice> slices;

  GpuSample sample() const {
    const Gpu& gpu = found.gpu;
    GpuSample sample{.reading = {.uuid = gpu.uuid}};
    if (faults.contains(InjectedFault::Lost)) {
      sample.fault = "it no longer answers (an injected fault); clear the fault, then release it";
      return sample;
    }
    const bool busy = faults.contains(InjectedFault::Saturate);
    GpuReading& reading = sample.reading;
    reading.compute_pct = busy ? 100 : 0;
    reading.memory_bandwidth_pct = busy ? kBusyBandwidthPct : 0;
    reading.encoder_pct = 0;
    reading.decoder_pct = 0;
    reading.memory_used = busy ? kStranger.memory : Bytes{};
    reading.temperature_c = (busy ? kBusyTemperatureC : kIdleTemperatureC) + gpu.index % 4;
    reading.power_limit_mw = std::int64_t{1000} * power_limit_watts(gpu.model);
    reading.power_mw = *reading.power_limit_mw / (busy ? 1 : kIdlePowerPart);
    reading.sm_clock_mhz = busy ? kBusyClockMhz : kIdleClockMhz;
    reading.throttles.emplace();
    if (faults.contains(InjectedFault::Throttle)) {
      reading.temperature_c = kHotTemperatureC;
      reading.throttles->push_back(Throttle::Thermal);
    }
    if (busy) {
      sample.processes.push_back(kStranger);
    }
    return sample;
  }

  const MigProfile* profile_of(const Slice& slice) const {
    const auto profile = std::ranges::find(found.gpu.mig_profiles, slice.profile, &MigProfile::name);
    return profile == found.gpu.mig_profiles.end() ? nullptr : &*profile;
  }

  Result<CutSlice> cut(const Slice& slice) {
    const MigProfile* profile = profile_of(slice);
    if (profile == nullptr || std::ranges::count(profile->starts, slice.start) == 0) {
      return fail(ErrorCode::InvalidInput, "it has no place for {}", slice_name(slice));
    }
    int alike = 0;
    for (const CutSlice& other : slices) {
      if (slices_overlap(slice, other.slice)) {
        return fail(ErrorCode::Conflict, "{} is in the way", slice_name(other.slice));
      }
      alike += other.slice.profile == slice.profile ? 1 : 0;
    }
    if (alike >= profile->max_instances) {
      return fail(ErrorCode::Conflict, "it has all the {} slices that it can", slice.profile);
    }
    const std::string hex = sha256(fmt::format("{} {}", found.gpu.uuid, slice_name(slice)));
    return slices.emplace_back(slice, fmt::format("MIG-{}{}", hex.substr(0, 8), found.gpu.uuid.substr(12)));
  }
};

class SimulatedDriver : public GpuDriver {
 public:
  SimulatedDriver(EventLoop& loop, const GpuInventory& inventory, std::function<void(const XidEvent&)> on_xid)
      : loop_(loop), on_xid_(std::move(on_xid)) {
    for (const NodeGpu& found : inventory.gpus) {
      gpus_.push_back({found});
    }
  }

  void sample(Done<std::vector<GpuSample>> done) override {
    std::vector<GpuSample> samples;
    std::ranges::transform(gpus_, std::back_inserter(samples), &SimulatedGpu::sample);
    later([done = std::move(done), samples]() mutable { done(samples); });
  }

  std::unique_ptr<Errand> diagnose(const std::string& device, Done<> done) override {
    return run_errand(device, std::move(done), [](const SimulatedGpu& gpu) -> Result<> {
      if (gpu.faults.contains(InjectedFault::Diagnostic)) {
        return fail(ErrorCode::Internal,
                    "its memory gave back other data than was written (an injected fault)");
      }
      return {};
    });
  }

  std::unique_ptr<Errand> scrub(const std::string& device, Done<Bytes> done) override {
    return run_errand(device, std::move(done), [device](const SimulatedGpu& gpu) -> Result<Bytes> {
      const auto cut = std::ranges::find(gpu.slices, device, &CutSlice::uuid);
      return cut == gpu.slices.end() ? gpu.found.gpu.memory : gpu.profile_of(cut->slice)->memory;
    });
  }

  void list_slices(const std::string& gpu, Done<std::vector<CutSlice>> done) override {
    answer(gpu, std::move(done),
           [](SimulatedGpu& found) { return Result<std::vector<CutSlice>>(found.slices); });
  }

  void cut(const std::string& gpu, const Slice& slice, Done<CutSlice> done) override {
    answer(gpu, std::move(done), [slice](SimulatedGpu& found) { return found.cut(slice); });
  }

  void destroy(const std::string& gpu, const Slice& slice, Done<> done) override {
    answer(gpu, std::move(done), [slice](SimulatedGpu& found) {
      std::erase_if(found.slices, [&](const CutSlice& cut) { return cut.slice == slice; });
      return Result<>();
    });
  }

  // A simulated GPU serves slices and whole replicas alike, so it has no mode to change.
  void set_mig_mode(const std::string& gpu, bool /*on*/, Done<NodeGpu> done) override {
    describe(gpu, std::move(done));
  }

  void describe(const std::string& gpu, Done<NodeGpu> done) override {
    answer(gpu, std::move(done), [](SimulatedGpu& found) { return Result<NodeGpu>(found.found); });
  }

  Result<> inject(const InjectGpuFault& fault) override {
    SimulatedGpu* gpu = TRY(find(fault.uuid));
    if (fault.fault == InjectedFault::Xid) {
      later([this, event = XidEvent{gpu->found.gpu.uuid, fault.xid}] { on_xid_(event); });
    } else if (fault.fault == InjectedFault::Clear) {
      gpu->faults.clear();
    } else {
      gpu->faults.insert(fault.fault);
    }
    return {};
  }

 private:
  struct SimulatedErrand : Errand {
    std::shared_ptr<bool> wanted = std::make_shared<bool>();
  };

  void later(Task task) {
    loop_.post([alive = std::weak_ptr(alive_), task = std::move(task)]() mutable {
      if (!alive.expired()) {
        task();
      }
    });
  }

  // By its own UUID, or that of one of its slices.
  Result<SimulatedGpu*> find(const std::string& device) {
    for (SimulatedGpu& gpu : gpus_) {
      if (gpu.found.gpu.uuid == device || std::ranges::count(gpu.slices, device, &CutSlice::uuid) > 0) {
        return &gpu;
      }
    }
    return fail(ErrorCode::NotFound, "the node has no GPU or slice {}", device);
  }

  template <typename T, typename Work>
  void answer(const std::string& device, Done<T> done, Work work) {
    later([this, device, done = std::move(done), work]() mutable {
      done([&]() -> Result<T> {
        SimulatedGpu* gpu = TRY(find(device));
        if (gpu->faults.contains(InjectedFault::Lost)) {
          return fail(ErrorCode::Unavailable, "it no longer answers (an injected fault)");
        }
        return work(*gpu);
      }());
    });
  }

  template <typename T, typename Work>
  std::unique_ptr<Errand> run_errand(const std::string& device, Done<T> done, Work work) {
    auto errand = std::make_unique<SimulatedErrand>();
    answer(device, std::move(done), [wanted = std::weak_ptr(errand->wanted), work](SimulatedGpu& gpu) {
      return wanted.expired() ? Result<T>(fail(ErrorCode::Unavailable, "it was cancelled")) : work(gpu);
    });
    return errand;
  }

  EventLoop& loop_;
  std::function<void(const XidEvent&)> on_xid_;
  std::vector<SimulatedGpu> gpus_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace

std::unique_ptr<GpuDriver> open_simulated_driver(EventLoop& loop, const GpuInventory& inventory,
                                                 std::function<void(const XidEvent&)> on_xid) {
  return std::make_unique<SimulatedDriver>(loop, inventory, std::move(on_xid));
}

}  // namespace stoker
