#include "core/route/dispatcher.h"

#include <algorithm>
#include <utility>

namespace stoker::route {

void Dispatcher::set_route(Route route, Time now) {
  std::vector<Replica> replicas;
  for (const RouteTarget& target : route.targets) {
    const std::optional<std::size_t> known = index_of(target.replica);
    replicas.push_back(known ? replicas_[*known] : new_replica(target.replica, now));
    urgent_ = urgent_ || !known;
  }
  if (route.targets != route_.targets) {
    changed_ = true;
    for (Replica& replica : replicas) {
      replica.paused_until = {};
    }
  }
  route_ = std::move(route);
  replicas_ = std::move(replicas);
  for (std::size_t index = 0; index < replicas_.size(); ++index) {
    update_drained(index);
  }
}

Dispatcher::Replica Dispatcher::new_replica(ReplicaId replica, Time now) const {
  // It may be coming back to the route with calls that it never lost.
  const auto in_flight = std::ranges::count(running_, replica, &decltype(running_)::value_type::second);
  return {.load = {.replica = replica, .in_flight = static_cast<int>(in_flight), .idle_since = now},
          .first_call_after_start = CallNumber{next_call_}};
}

std::optional<std::size_t> Dispatcher::index_of(ReplicaId replica) const {
  const auto found = std::ranges::find(route_.targets, replica, &RouteTarget::replica);
  if (found == route_.targets.end()) {
    return std::nullopt;
  }
  return found - route_.targets.begin();
}

const RouteTarget* Dispatcher::find_target(ReplicaId replica) const {
  const std::optional<std::size_t> index = index_of(replica);
  return index ? &route_.targets[*index] : nullptr;
}

bool Dispatcher::refusing() const {
  return route_.refusal && std::ranges::all_of(route_.targets, &RouteTarget::draining);
}

bool Dispatcher::has_room(std::size_t index) const {
  const RouteTarget& target = route_.targets[index];
  return !target.draining && replicas_[index].load.in_flight < target.concurrency;
}

std::optional<std::size_t> Dispatcher::choose(Time now) const {
  std::optional<std::size_t> fallback;
  for (std::size_t index = 0; index < replicas_.size(); ++index) {
    const Replica& replica = replicas_[index];
    if (!has_room(index) || now < replica.paused_until || now < replica.suspended_until) {
      continue;
    }
    if (!replica.maybe_busy) {
      return index;
    }
    fallback = fallback.value_or(index);
  }
  return fallback;
}

Grant Dispatcher::grant(CallNumber call, std::size_t index) {
  Replica& replica = replicas_[index];
  ++replica.load.in_flight;
  running_.emplace(call, replica.load.replica);
  changed_ = true;
  return {call, replica.load.replica, call < replica.first_call_after_start};
}

Admission Dispatcher::admit(Time now) {
  using enum Admission::Verdict;
  if (refusing()) {
    return {Refused};
  }
  if (const std::optional<std::size_t> index = queue_.empty() ? choose(now) : std::nullopt) {
    return {Granted, grant(CallNumber{next_call_++}, *index)};
  }
  if (std::cmp_greater_equal(queue_.size(), route_.policy.max_queue)) {
    return {QueueFull};
  }
  const CallNumber call{next_call_++};
  queue_.insert(queue_.end(), call);
  changed_ = true;
  return {Queued, {.call = call}};
}

std::optional<Grant> Dispatcher::next_grant(Time now) {
  const std::optional<std::size_t> index = queue_.empty() ? std::nullopt : choose(now);
  if (!index) {
    return std::nullopt;
  }
  return grant(queue_.extract(queue_.begin()).value(), *index);
}

std::vector<CallNumber> Dispatcher::take_refused() {
  if (queue_.empty() || !refusing()) {
    return {};
  }
  changed_ = true;
  const std::set<CallNumber> refused = std::exchange(queue_, {});
  return {refused.begin(), refused.end()};
}

void Dispatcher::answered(ReplicaId replica) {
  if (const std::optional<std::size_t> index = index_of(replica)) {
    ++replicas_[*index].load.answered;
    replicas_[*index].dial_pause = {};
    replicas_[*index].maybe_busy = false;
    changed_ = true;
  }
}

void Dispatcher::abandoned(ReplicaId replica) {
  if (const std::optional<std::size_t> index = index_of(replica)) {
    replicas_[*index].maybe_busy = true;
  }
}

void Dispatcher::leave(CallNumber call, Time now) {
  const auto running = running_.find(call);
  if (running == running_.end()) {
    changed_ = queue_.erase(call) > 0 || changed_;
    return;
  }
  if (const std::optional<std::size_t> index = index_of(running->second)) {
    --replicas_[*index].load.in_flight;
    replicas_[*index].load.idle_since = now;
    update_drained(*index);
  }
  running_.erase(running);
  changed_ = true;
}

void Dispatcher::put_back(CallNumber call, Time now) {
  const auto running = running_.find(call);
  if (running == running_.end()) {
    return;
  }
  const std::optional<std::size_t> index = index_of(running->second);
  // Calls that fail together count as one failure.
  if (index && now >= replicas_[*index].paused_until) {
    Replica& replica = replicas_[*index];
    replica.dial_pause = std::clamp(2 * replica.dial_pause, kFirstDialPause, kMaxDialPause);
    replica.paused_until = now + replica.dial_pause;
  }
  leave(call, now);
  queue_.insert(call);
}

void Dispatcher::suspend(ReplicaId replica, Time until) {
  if (const std::optional<std::size_t> index = index_of(replica)) {
    replicas_[*index].suspended_until = std::max(replicas_[*index].suspended_until, until);
  }
}

void Dispatcher::update_drained(std::size_t index) {
  TargetLoad& load = replicas_[index].load;
  const bool drained = route_.targets[index].draining && load.in_flight == 0;
  urgent_ = urgent_ || (drained && !load.drained);
  load.drained = drained;
}

std::optional<Time> Dispatcher::next_retry() const {
  Time earliest = Time::max();
  for (std::size_t index = 0; index < replicas_.size() && !queue_.empty(); ++index) {
    if (has_room(index)) {
      earliest =
          std::min(earliest, std::max(replicas_[index].paused_until, replicas_[index].suspended_until));
    }
  }
  return earliest == Time::max() ? std::nullopt : std::optional(earliest);
}

std::optional<Time> Dispatcher::report_due() const {
  // A queue that the server believed in for longer would have it start replicas for nobody.
  const bool queue_emptied = queue_.empty() && reported_queue_ > 0;
  if (urgent_ || queue_.size() > reported_queue_ || queue_emptied) {
    return Time::min();
  }
  return changed_ ? std::optional(reported_at_ + kReportInterval) : std::nullopt;
}

Load Dispatcher::take_report(Time now) {
  changed_ = false;
  urgent_ = false;
  reported_queue_ = queue_.size();
  reported_at_ = now;
  Load load{route_.endpoint, static_cast<int>(queue_.size()), static_cast<int>(running_.size())};
  for (const Replica& replica : replicas_) {
    load.targets.push_back(replica.load);
  }
  return load;
}

}  // namespace stoker::route
