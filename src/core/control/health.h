#pragma once

#include <optional>
#include <string>

#include "core/model/replica.h"
#include "core/model/route.h"

namespace stoker::control {

constexpr int kCrashLoopFailures = 3;
constexpr Duration kFirstBackOff = 1s;
constexpr Duration kLongestBackOff = 30s;
// A replica that has answered a call, or run this long, has shown that its revision works.
constexpr Duration kHealthyAge = 60s;

// Whether a revision's replicas keep failing, and when the next may start.
class Health {
 public:
  void failed(const Replica& replica, const Exit& exit, Time now);
  void proved_healthy();

  bool failing() const { return refusal_.has_value(); }
  bool backing_off(Time now) const { return failing() && now < retry_at_; }
  Time retry_at() const { return retry_at_; }
  const std::optional<Refusal>& refusal() const { return refusal_; }  // set while it is failing

 private:
  int failures_ = 0;
  Time last_failure_;
  Time retry_at_;
  std::optional<Refusal> refusal_;
};

}  // namespace stoker::control
