#include "roles/gateway/endpoint.h"

#include <algorithm>

#include "platform/os/clock.h"
#include "roles/gateway/answers.h"

namespace stoker::gateway {
namespace {

std::shared_ptr<const http::Response> share(http::Response response) {
  return std::make_shared<const http::Response>(std::move(response));
}

}  // namespace

void Endpoint::set_route(Route route) {
  for (const RouteTarget& old : dispatcher_.route().targets) {
    const auto kept = std::ranges::find(route.targets, old.replica, &RouteTarget::replica);
    if (kept == route.targets.end() || kept->draining) {
      pool_.drop(old.replica);
    }
  }
  const Time time = now();
  dispatcher_.set_route(std::move(route), time);
  settle(time);
  wake();
}

void Endpoint::remove() {
  removed_ = true;
  set_route({.endpoint = route().endpoint, .name = route().name, .policy = route().policy});
}

void Endpoint::replica_ended(ReplicaId replica) {
  dispatcher_.suspend(replica, Time::max());
  pool_.drop(replica);
}

// Follows every event.
void Endpoint::settle(Time now) {
  while (const std::optional<route::Grant> grant = dispatcher_.next_grant(now)) {
    Ticket& ticket = *waiting_.extract(grant->call).mapped();
    ticket.replica_ = grant->replica;
    ticket.waited_ = std::max(now - ticket.arrived_, Duration::zero());
    ticket.start_ = grant->waited_for_start ? std::make_unique<StartReport>(ticket.target()->start) : nullptr;
    ticket.call_.wake();
  }
  if (const std::vector<route::CallNumber> refused = dispatcher_.take_refused(); !refused.empty()) {
    const auto response = share(answers::refused(*route().refusal, now));
    for (const route::CallNumber call : refused) {
      reject(call, response);
    }
  }
  if (removed_ && !waiting_.empty()) {
    const auto response = share(answers::deleted(route()));
    while (!waiting_.empty()) {
      reject(waiting_.begin()->first, response);
    }
  }
  if (dispatcher_.report_due() != planned_report_) {
    wake();
  }
}

void Endpoint::reject(route::CallNumber call, std::shared_ptr<const http::Response> response) {
  Ticket& ticket = *waiting_.extract(call).mapped();
  ticket.rejection_ = std::move(response);
  ticket.call_.wake();
}

void Endpoint::advance() {
  if (removed_) {
    return;
  }
  const Time time = poller().time();
  settle(time);
  std::optional<Load> load;
  if (dispatcher_.report_due().value_or(Time::max()) <= time) {
    load = dispatcher_.take_report(time);
  }
  planned_report_ = dispatcher_.report_due();

  Time next = Time::max();
  for (const std::optional<Time> wanted : {planned_report_, dispatcher_.next_retry(), pool_.sweep(time)}) {
    next = std::min(next, wanted.value_or(Time::max()));
  }
  if (next == Time::max()) {
    clear_deadline();
  } else {
    wake_at(next);
  }
  // Last, because the server may answer by removing the route.
  if (load) {
    report_(*std::move(load));
  }
}

Ticket::Ticket(std::shared_ptr<Endpoint> endpoint, http::Actor& call)
    : endpoint_(std::move(endpoint)), call_(call), arrived_(time()) {
  const route::Admission admission = endpoint_->dispatcher_.admit(arrived_);
  number_ = admission.grant.call;
  switch (admission.verdict) {
    case route::Admission::Verdict::Granted:
      replica_ = admission.grant.replica;
      break;
    case route::Admission::Verdict::Queued:
      endpoint_->waiting_.emplace(number_, this);
      break;
    case route::Admission::Verdict::QueueFull:
      rejection_ = share(answers::queue_full(route()));
      break;
    case route::Admission::Verdict::Refused:
      rejection_ = share(answers::refused(*route().refusal, arrived_));
      break;
  }
  endpoint_->settle(arrived_);
}

Ticket::~Ticket() {
  if (!replica_) {
    endpoint_->waiting_.erase(number_);
  }
  endpoint_->dispatcher_.leave(number_, time());
  endpoint_->settle(time());
}

const RouteTarget* Ticket::target() const {
  return endpoint_->dispatcher_.find_target(replica_);
}

Link Ticket::take_idle_link() {
  Link link = endpoint_->pool_.take(replica_);
  if (link) {
    link->set_owner(call_);
  }
  return link;
}

void Ticket::keep_link(Link link) {
  if (const RouteTarget* kept = target(); kept != nullptr && !kept->draining) {
    endpoint_->pool_.put(replica_, std::move(link), time());
  }
}

void Ticket::drop_idle_links() {
  endpoint_->pool_.drop(replica_);
}

void Ticket::answered() {
  endpoint_->dispatcher_.answered(replica_);
  endpoint_->settle(time());
}

void Ticket::abandoned() {
  endpoint_->dispatcher_.abandoned(replica_);
}

void Ticket::put_back() {
  replica_ = {};
  endpoint_->waiting_.emplace(number_, this);
  endpoint_->dispatcher_.put_back(number_, time());
  endpoint_->settle(time());
  endpoint_->wake();
}

void Ticket::suspend_replica(Time until) {
  endpoint_->dispatcher_.suspend(replica_, until);
}

}  // namespace stoker::gateway
