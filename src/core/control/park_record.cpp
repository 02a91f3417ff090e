#include "core/control/park_record.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "base/unit_text.h"

namespace stoker::control {
namespace {

constexpr Duration kFirstPause = 1min;
constexpr int kMostDoublings = 10;

// A tier loses only by a margin that noise does not explain.
constexpr int kResumesToJudgeBy = 3;
constexpr Duration kMargin = 100ms;
constexpr Duration kLeastTimeSaved = 10ms;

// These are for the GPU to be ready, and say nothing of a tier.
constexpr std::array<std::string_view, 4> kWaitsOfEveryTier{"mig", "handover", "diagnostic", "scrub"};

}  // namespace

void ParkRecord::started(const StartReport& start) {
  Duration took{};
  for (const Phase& phase : start.phases) {
    took += std::ranges::count(kWaitsOfEveryTier, phase.name) > 0 ? Duration::zero() : phase.duration;
  }
  Duration& best = best_starts_.try_emplace(start.tier, took).first->second;
  best = std::min(best, took);
  if (start.tier == Tier::Parked) {
    ++resumes_;
    failures_ = 0;
  }
}

void ParkRecord::failed(std::string cause, Time now) {
  failed_at_ = now;
  retry_at_ = now + kFirstPause * (1 << std::min(failures_++, kMostDoublings));
  failed_to_move(std::move(cause));
}

void ParkRecord::failed_to_move(std::string cause) {
  failure_ = std::move(cause);
  failure_is_news_ = true;
}

Duration ParkRecord::best_other_start() const {
  const auto next = best_starts_.upper_bound(Tier::Parked);
  return next == best_starts_.end() ? Duration::zero() : next->second;
}

std::string ParkRecord::objection(Time now) const {
  if (failures_ > 0 && now < retry_at_) {
    return fmt::format("parking is paused for another {}, since it failed: {}",
                       to_text(Duration(std::chrono::ceil<std::chrono::seconds>(retry_at_ - now))), failure_);
  }
  const auto next = best_starts_.upper_bound(Tier::Parked);
  if (resumes_ >= kResumesToJudgeBy && next != best_starts_.end() &&
      best_starts_.at(Tier::Parked) > next->second + kMargin) {
    return fmt::format("resuming took {} at best, and a {} start only {}",
                       to_rough_text(best_starts_.at(Tier::Parked)), to_text(next->first),
                       to_rough_text(next->second));
  }
  return {};
}

std::string ParkRecord::take_failure() {
  return std::exchange(failure_is_news_, false) ? std::string(cut(failure_, '\n').first) : std::string();
}

Duration ParkRecord::time_saved() const {
  const Duration resume = resumes_ > 0 ? best_starts_.at(Tier::Parked) : best_other_start() / 2;
  return std::max(best_other_start() - resume, kLeastTimeSaved);
}

}  // namespace stoker::control
