#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "platform/gpu/discovery.h"
#include "roles/agent/gpu_gate.h"

namespace stoker {

// A simulated driver whose errands and samples end when, and as, a test says.
class HeldDriver : public GpuDriver {
 public:
  struct Job {
    std::string name;  // "scrub DEVICE" or "diagnose DEVICE"
    std::weak_ptr<bool> wanted;
    Done<> done;
  };

  HeldDriver(EventLoop& loop, const GpuInventory& inventory)
      : simulated_(open(loop, inventory, [](const XidEvent&) {})) {}

  void sample(Done<std::vector<GpuSample>> done) override { sampled = std::move(done); }
  std::unique_ptr<Errand> diagnose(const std::string& device, Done<> done) override {
    return add("diagnose " + device, std::move(done));
  }
  std::unique_ptr<Errand> scrub(const std::string& device, Done<Bytes> done) override {
    return add("scrub " + device, [done = std::move(done)](const Result<>& result) mutable {
      done(result ? Result<Bytes>(gibibytes(1)) : Failure(result.error()));
    });
  }
  void list_slices(const std::string& gpu, Done<std::vector<CutSlice>> done) override {
    simulated_->list_slices(gpu, std::move(done));
  }
  void cut(const std::string& gpu, const Slice& slice, Done<CutSlice> done) override {
    simulated_->cut(gpu, slice, std::move(done));
  }
  void destroy(const std::string& gpu, const Slice& slice, Done<> done) override {
    simulated_->destroy(gpu, slice, std::move(done));
  }
  void set_mig_mode(const std::string& gpu, bool on, Done<NodeGpu> done) override {
    simulated_->set_mig_mode(gpu, on, std::move(done));
  }
  void describe(const std::string& gpu, Done<NodeGpu> done) override {
    simulated_->describe(gpu, std::move(done));
  }
  Result<> inject(const InjectGpuFault& fault) override { return simulated_->inject(fault); }

  // Ends the oldest errand, and says which that was.
  std::string finish(Result<> result = {}) {
    if (jobs.empty()) {
      return "nothing";
    }
    Job job = std::move(jobs.front());
    jobs.pop_front();
    const bool cancelled = job.wanted.expired();
    job.done(cancelled ? fail(ErrorCode::Unavailable, "it was cancelled") : std::move(result));
    return cancelled ? "cancelled " + job.name : job.name;
  }

  std::deque<Job> jobs;
  Done<std::vector<GpuSample>> sampled;

 private:
  struct HeldErrand : Errand {
    std::shared_ptr<bool> wanted = std::make_shared<bool>();
  };

  std::unique_ptr<Errand> add(std::string name, Done<> done) {
    auto errand = std::make_unique<HeldErrand>();
    jobs.push_back({std::move(name), errand->wanted, std::move(done)});
    return errand;
  }

  std::unique_ptr<GpuDriver> simulated_;
};

// Two GPUs behind a gate.
class GpuBench : public testing::Test {
 protected:
  static constexpr TenantId kAda{1};
  static constexpr TenantId kBob{2};

  void SetUp() override { restart(); }

  void restart() {
    gate.reset();
    driver.emplace(loop, inventory);
    health.emplace(folder.path() / "health.json",
                   [this](const GpuFault& fault) { events.push_back("fault: " + fault.reason); });
    gate.emplace(
        loop, *driver, *health, inventory, folder.path(), [](const NodeGpu&) {}, CustodyLimits{.idle = {}});
  }

  void run_until(const std::function<bool()>& condition) {
    constexpr int kMaxLooks = 20'000;
    Timer timer(loop);
    int looks = 0;
    std::function<void()> look = [&] {
      if (condition() || ++looks == kMaxLooks) {
        loop.stop();
      } else {
        timer.after(1ms, look);
      }
    };
    loop.post(look);
    loop.run();
    ASSERT_TRUE(condition());
  }

  const std::string& gpu(int index) const { return inventory.gpus.at(index).gpu.uuid; }
  GpuGrant whole(int index) const { return {index, gpu(index), true}; }
  GpuGrant share(int index) const { return {index, gpu(index), false, gibibytes(4)}; }
  GpuGrant slice(const std::string& profile, int start, int size) const {
    return {.uuid = gpu(0), .slice = Slice{profile, start, size}};
  }

  EventLoop loop;
  TempFolder folder = TempFolder::make().value();
  GpuInventory inventory = simulate_gpus("2xA100-80GB", "node").value();
  std::vector<std::string> events;
  std::optional<HeldDriver> driver;
  std::optional<GpuHealth> health;
  std::optional<GpuGate> gate;
};

}  // namespace stoker
