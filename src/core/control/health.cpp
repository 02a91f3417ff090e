#include "core/control/health.h"

#include <algorithm>

namespace stoker::control {

void Health::failed(const Replica& replica, const Exit& exit, Time now) {
  // Replicas that were started together and fail together are one failure.
  if (failures_ > 0 && replica.created < last_failure_) {
    return;
  }
  ++failures_;
  last_failure_ = now;
  const bool looping = failures_ >= kCrashLoopFailures;
  if (replica.start && !looping) {
    refusal_.reset();
    return;
  }
  const int doublings = std::clamp(failures_ - kCrashLoopFailures, 0, 16);
  retry_at_ = now + std::min(kFirstBackOff * (1 << doublings), kLongestBackOff);
  if (looping) {
    refusal_ = {"crash_loop",
                fmt::format("crash loop: {} replicas in a row have failed. The last one: {}", failures_,
                            exit.message),
                retry_at_};
  } else {
    refusal_ = {"start_failed", fmt::format("a replica failed to start: {}", exit.message), retry_at_};
  }
}

void Health::proved_healthy() {
  *this = {};
}

}  // namespace stoker::control
