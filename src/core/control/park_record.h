#pragma once

#include <map>
#include <string>

#include "core/model/tier.h"

namespace stoker::control {

// How parking has gone for one revision, and so whether it is worth doing.
class ParkRecord {
 public:
  void started(const StartReport& start);
  void failed(std::string cause, Time now);
  void failed_to_move(std::string cause);  // to another GPU

  // Empty if there is none.
  std::string objection(Time now) const;

  std::string failure_since(Time time) const { return failed_at_ >= time ? failure_ : ""; }

  // Why the latest replica to be parked did not come back, for the one start that takes its place.
  std::string take_failure();

  // By a resume, against the next tier. A guess until both are measured.
  Duration time_saved() const;

 private:
  Duration best_other_start() const;

  std::map<Tier, Duration> best_starts_;
  int resumes_ = 0;
  int failures_ = 0;
  std::string failure_;
  bool failure_is_news_ = false;
  Time failed_at_;
  Time retry_at_;
};

}  // namespace stoker::control
