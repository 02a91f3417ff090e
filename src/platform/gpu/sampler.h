#pragma once

#include <deque>
#include <functional>

#include "platform/gpu/driver.h"
#include "platform/gpu/helper_process.h"

namespace stoker {

// Gathers a sample from each GPU's helper, and tells a GPU that hangs from a driver that does.
class Sampler {
 public:
  static constexpr int kHangsForFault = 2;

  // Whether a process was one of our errands at any time since then.
  using IsErrand = std::function<bool(pid_t, Time since)>;

  Sampler(EventLoop& loop, const DriverLimits& limits, IsErrand is_errand)
      : limits_(limits), is_errand_(std::move(is_errand)), patience_(loop) {}

  void add(std::string uuid, Helper& helper) { sources_.push_back({std::move(uuid), &helper}); }

  // Needs at least one GPU.
  void sample(GpuDriver::Done<std::vector<GpuSample>> done);

 private:
  struct Source {
    std::string uuid;
    Helper* helper = nullptr;
    std::optional<Time> asked;
    bool awaited = false;
    bool failing = false;
    int hangs = 0;                   // in a row, while other GPUs answered
    std::optional<GpuSample> fresh;  // one that comes late is for the next round
  };

  void heard(Source& source, Result<helper::Sampled> answer);
  void deliver_if_due();

  DriverLimits limits_;
  IsErrand is_errand_;
  std::deque<Source> sources_;
  std::vector<GpuDriver::Done<std::vector<GpuSample>>> waiting_;
  Timer patience_;
  Time last_answered_question_;
  Error last_error_;
};

}  // namespace stoker
