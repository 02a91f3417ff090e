#include "shim/throttle.h"

#include <algorithm>

namespace stoker::shim {
namespace {

// A turn is the share's part of a round. The GPU idles as it changes hands, so a share that has fallen behind
// keeps it for longer.
constexpr Duration kShortRound = 100ms;
constexpr Duration kLongRound = 400ms;
constexpr Duration kShortestTurn = 5ms;
constexpr Duration kIdleTurn = 3ms;  // a turn ends after this long with no work
constexpr Duration kDemandMemory = 250ms;
constexpr double kModestDemand = 0.8;  // of its part
constexpr Duration kDebtMemory = 1s;

// Unused time is kept for this long: briefly, or for as long as a neighbour may make it wait.
constexpr Duration kFreeSavings = 200ms;
constexpr Duration kQueuedSavings = TurnQueue::kPatience;
constexpr Duration kLongestDebt = 5min;

constexpr Duration kShortestNap = 250us;
constexpr Duration kLongestNap = 5ms;

Duration scaled(Duration duration, double factor) {
  return std::chrono::duration_cast<Duration>(duration * factor);
}

Ledger& ledger() {
  return per_process<Share>().ledger();
}

}  // namespace

double Throttle::part() const {
  const std::uint64_t compute = per_process<Share>().compute(gpu_);
  return compute == 0 ? 1 : static_cast<double>(compute) / kAllCompute;
}

void Throttle::observe(Time time, Duration elapsed, bool busy) {
  // Work that began or ended between two looks did so halfway, on average.
  const double share_of_time = (was_busy_ ? 0.5 : 0) + (busy ? 0.5 : 0);
  // In its turn the pauses between its kernels count too, if they keep a neighbour waiting.
  const bool is_in_the_way = phase_ == Phase::Running && share_of_time < 1 && !queue_.is_alone(time);
  if (const double charged = is_in_the_way ? 1 : share_of_time; charged > 0) {
    const Duration savings = phase_ == Phase::Free ? kFreeSavings : kQueuedSavings;
    ledger().pay(gpu_, scaled(elapsed, charged / part()), time - savings, time + kLongestDebt);
  }
  if (is_open() || waiting_ == 0) {
    demand_ += (share_of_time - demand_) * std::min(1.0, 1.0 * elapsed / kDemandMemory);
  }
  if (busy || unobserved_ || launching_ > 0 || waiting_ > 0) {
    last_active_ = time;
  }
  was_busy_ = busy;
  unobserved_ = false;
}

void Throttle::enter(Phase phase, Time time) {
  phase_ = phase;
  since_ = time;
  last_active_ = time;
}

void Throttle::advance(Time time) {
  const bool in_debt = ledger().paid_until(gpu_) > time;
  last_in_debt_ = in_debt ? time : last_in_debt_;
  const bool modest = demand_ < part() * kModestDemand && time - last_in_debt_ > kDebtMemory;
  queue_.renew(time);

  if (phase_ == Phase::Free && (in_debt || demand_ > part())) {
    enter(Phase::Resting, time);
  }
  if (phase_ == Phase::Running) {
    const Duration length = time - since_;
    const bool may_end = length > std::max(scaled(kShortRound, part()), kShortestTurn);
    const bool must_yield = may_end && length > scaled(kLongRound, part());
    if (time - last_active_ > kIdleTurn || (may_end && (in_debt || modest)) ||
        (must_yield && !queue_.is_alone(time))) {
      enter(Phase::Draining, time);
    } else if (must_yield) {
      queue_.draw(time);
      enter(Phase::Running, time);
    }
  }
  const bool drained = !was_busy_ && !unobserved_ && launching_ == 0;
  if (phase_ == Phase::Draining && (drained || time - since_ > TurnQueue::kPatience)) {
    queue_.leave();
    enter(Phase::Resting, time);
  }
  if (phase_ == Phase::Resting && modest) {
    enter(Phase::Free, time);
  }
  if (phase_ == Phase::Resting && waiting_ > 0 && !in_debt) {
    queue_.open(per_process<Share>().turns(gpu_));
    queue_.draw(time);
    enter(Phase::Queued, time);
  }
  if (phase_ == Phase::Queued && queue_.is_first(time)) {
    enter(Phase::Running, time);
  }
}

void Throttle::admit(Lock& lock) {
  if (!is_open()) {
    ++waiting_;
    // It waits only for the debt that there is now. A kernel that is running may need this launch to end.
    Time time = now();
    const Time deadline =
        std::clamp(ledger().paid_until(gpu_), time, time + kLongestDebt) + 2 * TurnQueue::kPatience;
    for (advance(time); !is_open() && time < deadline; advance(time)) {
      lock.pause_for(std::clamp(ledger().paid_until(gpu_) - time, kShortestNap, kLongestNap));
      time = now();
    }
    --waiting_;
  }
  ++launching_;
}

void Throttle::launched() {
  --launching_;
  unobserved_ = true;
}

void Throttle::rest() {
  queue_.leave();
  demand_ = 0;
  // Other processes of the replica may have run up a debt by the next launch, so that one has to ask.
  phase_ = Phase::Resting;
}

}  // namespace stoker::shim
