#pragma once

#include <deque>

#include "base/units.h"

namespace stoker::sched {

// Whether jobs end so often that room comes of itself. Then an eviction gains minutes, and may lose days.
class Turnover {
 public:
  static constexpr std::size_t kEndings = 64;
  static constexpr Duration kWindow = 24h;

  // Endings are told with no time, so they are dated by the next round.
  void job_ended() { ++undated_; }

  void date_endings(Time now) {
    for (; undated_ > 0; --undated_) {
      endings_.push_back(now);
      if (endings_.size() > kEndings) {
        endings_.pop_front();
      }
    }
  }

  Time brisk_until() const { return endings_.size() < kEndings ? Time::min() : endings_.front() + kWindow; }

 private:
  std::deque<Time> endings_;
  int undated_ = 0;
};

}  // namespace stoker::sched
