#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "core/route/dispatcher.h"
#include "platform/http/poller.h"
#include "platform/http/server.h"
#include "roles/gateway/link_pool.h"

namespace stoker::gateway {

class Ticket;

// Carries out one endpoint's dispatcher: wakes the calls that it decides on, and reports its load. Calls in
// flight keep it alive after its route is removed.
class Endpoint final : public http::Actor, public std::enable_shared_from_this<Endpoint> {
 public:
  Endpoint(http::Poller& poller, const std::function<void(Load)>& report)
      : Actor(poller), report_(report), pool_(*this) {}

  const Route& route() const { return dispatcher_.route(); }
  void set_route(Route route);
  void remove();
  void replica_ended(ReplicaId replica);

 private:
  friend class Ticket;

  void advance() override;
  void settle(Time now);
  void reject(route::CallNumber call, std::shared_ptr<const http::Response> response);

  const std::function<void(Load)>& report_;
  route::Dispatcher dispatcher_;
  LinkPool pool_;
  std::unordered_map<route::CallNumber, Ticket*> waiting_;
  std::optional<Time> planned_report_;
  bool removed_ = false;
};

// A call's place in an endpoint's queue, and then its slot on a replica. Destroying it gives up either.
class Ticket {
 public:
  // `call` is woken when a wait ends.
  Ticket(std::shared_ptr<Endpoint> endpoint, http::Actor& call);
  ~Ticket();
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;

  const Route& route() const { return endpoint_->route(); }
  const http::Response* rejection() const { return rejection_.get(); }
  ReplicaId replica() const { return replica_; }  // none while it waits
  const RouteTarget* target() const;              // null if the replica has left the route

  Time arrived() const { return arrived_; }
  std::optional<Duration> waited() const { return waited_; }
  const StartReport* start() const { return start_.get(); }  // that it waited for

  Link take_idle_link();
  void keep_link(Link link);
  void drop_idle_links();

  // As in route::Dispatcher, for this call's replica.
  void answered();
  void abandoned();
  void put_back();
  void suspend_replica(Time until);

 private:
  friend class Endpoint;

  Time time() const { return call_.poller().time(); }

  std::shared_ptr<Endpoint> endpoint_;
  http::Actor& call_;
  route::CallNumber number_{};
  ReplicaId replica_;
  Time arrived_;
  std::optional<Duration> waited_;
  std::unique_ptr<StartReport> start_;
  std::shared_ptr<const http::Response> rejection_;
};

}  // namespace stoker::gateway
