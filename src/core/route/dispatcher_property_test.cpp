#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "core/route/dispatcher.h"

namespace stoker::route {
namespace {

constexpr int kReplicas = 4;
constexpr int kMaxQueue = 5;

// Keeps its own books on a dispatcher, and checks each decision against them.
class Audit {
 public:
  Audit() { dispatcher_.set_route(route_, now_); }

  void apply(int event, int choice) {
    const ReplicaId replica{1 + choice % kReplicas};
    // Any call that ever came, so that events also arrive twice and late.
    const CallNumber call =
        calls_.empty() ? CallNumber{} : calls_[calls_.size() - 1 - choice % calls_.size()];
    switch (event) {
      case 0:
        change_target(replica, choice / kReplicas);
        break;
      case 1:
        leave(call);
        break;
      case 2:
        put_back(call);
        break;
      case 3:
        dispatcher_.suspend(replica, now_ + 10ms);
        dispatcher_.abandoned(replica);
        paused_until_ = std::max(paused_until_, now_ + 10ms);
        break;
      case 4:
        now_ += choice * 200ms;
        break;
      default:
        admit();
    }
    settle();
  }

  void empty() {
    for (const CallNumber call : calls_) {
      leave(call);
      settle();
    }
    RC_ASSERT(running_.empty() && waiting_.empty());
  }

 private:
  void change_target(ReplicaId replica, int kind) {
    std::erase_if(route_.targets, [&](const RouteTarget& target) { return target.replica == replica; });
    if (kind != 3) {
      route_.targets.push_back({.replica = replica, .concurrency = 1 + kind % 2, .draining = kind == 2});
    }
    dispatcher_.set_route(route_, now_);
  }

  void admit() {
    const Admission admission = dispatcher_.admit(now_);
    if (admission.verdict == Admission::Verdict::QueueFull) {
      RC_ASSERT(std::ssize(waiting_) >= kMaxQueue);
      return;
    }
    RC_ASSERT(std::ssize(waiting_) < kMaxQueue);
    calls_.push_back(admission.grant.call);
    waiting_.insert(admission.grant.call);
    if (admission.verdict == Admission::Verdict::Granted) {
      take(admission.grant);
    }
  }

  void leave(CallNumber call) {
    dispatcher_.leave(call, now_);
    waiting_.erase(call);
    running_.erase(call);
  }

  void put_back(CallNumber call) {
    dispatcher_.put_back(call, now_);
    if (running_.erase(call) > 0) {
      waiting_.insert(call);
      paused_until_ = now_ + Dispatcher::kMaxDialPause;
    }
  }

  int in_flight(ReplicaId replica) const {
    return static_cast<int>(std::ranges::count(running_, replica, &decltype(running_)::value_type::second));
  }

  bool has_room(const RouteTarget& target) const {
    return !target.draining && in_flight(target.replica) < target.concurrency;
  }

  void take(const Grant& grant) {
    const auto target = std::ranges::find(route_.targets, grant.replica, &RouteTarget::replica);
    const bool first_in_line = !waiting_.empty() && *waiting_.begin() == grant.call;
    const bool fits = target != route_.targets.end() && has_room(*target);
    RC_ASSERT(first_in_line);
    RC_ASSERT(fits);
    waiting_.erase(grant.call);
    running_.emplace(grant.call, grant.replica);
  }

  void settle() {
    while (const std::optional<Grant> grant = dispatcher_.next_grant(now_)) {
      take(*grant);
    }
    const Load load = dispatcher_.take_report(now_);
    RC_ASSERT(load.queued == std::ssize(waiting_));
    RC_ASSERT(load.in_flight == std::ssize(running_));
    for (std::size_t index = 0; index < route_.targets.size(); ++index) {
      const RouteTarget& target = route_.targets[index];
      RC_ASSERT(load.targets.at(index).in_flight == in_flight(target.replica));
      RC_ASSERT(load.targets.at(index).drained == (target.draining && in_flight(target.replica) == 0));
      if (!waiting_.empty() && has_room(target)) {
        const bool retry_is_planned = now_ < paused_until_ && dispatcher_.next_retry() > now_;
        RC_ASSERT(retry_is_planned);
      }
    }
  }

  Dispatcher dispatcher_;
  Route route_{.policy = {.max_queue = kMaxQueue}};
  Time now_{1000s};
  Time paused_until_;
  std::vector<CallNumber> calls_;
  std::set<CallNumber> waiting_;
  std::map<CallNumber, ReplicaId> running_;
};

void keeps_its_promises() {
  const auto below = [](int limit) { return rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, limit)); };
  Audit audit;
  for (const int step : *rc::gen::container<std::vector<int>>(below(7 * 4 * kReplicas))) {
    audit.apply(step % 7, step / 7);
  }
  audit.empty();
}

TEST(DispatcherProperty, IsFirstComeFirstServedWithinConcurrencyAndLeaksNoSlot) {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  parameters.maxSuccess = 500;
  parameters.maxSize = 300;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(keeps_its_promises, rc::detail::TestMetadata{}, parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

}  // namespace
}  // namespace stoker::route
