#pragma once

#include <deque>
#include <map>
#include <vector>

#include "base/id.h"
#include "base/units.h"

namespace stoker::sched {

// Whether jobs end so often that room comes of itself. Then an eviction gains minutes, and may lose days.
class Turnover {
 public:
  static constexpr int kMany = 64;
  static constexpr Duration kWindow = 24h;

  // Endings are told with no time, so they are dated by the next round.
  void job_ended(TenantId tenant) { undated_.push_back(tenant); }

  void date_endings(Time now) {
    for (const TenantId tenant : undated_) {
      latest_[tenant] = now;
      endings_.push_back(now);
      if (std::ssize(endings_) > kMany) {
        endings_.pop_front();
      }
    }
    undated_.clear();
  }

  Time brisk_until() const { return std::ssize(endings_) < kMany ? Time::min() : endings_.front() + kWindow; }

  // Until when this tenant counts as giving GPUs back by itself.
  Time giving_back_until(TenantId tenant) const {
    const auto latest = latest_.find(tenant);
    return latest == latest_.end() ? Time::min() : latest->second + kWindow;
  }

 private:
  std::deque<Time> endings_;
  std::map<TenantId, Time> latest_;
  std::vector<TenantId> undated_;
};

}  // namespace stoker::sched
