#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "base/result.h"
#include "core/model/route.h"
#include "core/model/tenant.h"
#include "platform/os/event_loop.h"
#include "platform/os/fd.h"

namespace stoker {

// Takes calls, holds them until a replica has room, and streams them both ways. It lives on one loop, and
// every method and callback runs there.
class Gateway {
 public:
  struct Wiring {
    // A non-blocking stream socket, TCP or Unix, that is connected or connecting to the replica. `done` may
    // run before `dial` returns.
    std::function<void(const RouteTarget&, std::move_only_function<void(Result<Fd>)> done)> dial;
    std::function<void(Load)> report;
  };

  Gateway(EventLoop& loop, Fd listener, Wiring wiring);
  ~Gateway();

  // Every valid token, by its SHA-256 in hex.
  void set_tokens(std::unordered_map<std::string, Caller> callers);

  void set_route(Route route);
  void remove_route(EndpointId endpoint);

  // Why a replica ended, for the calls that it took with it.
  void replica_ended(ReplicaId replica, std::string cause);

  // Fails the calls that it has, whose connections would otherwise wait out their deadlines.
  void node_vanished(NodeId node);

  // Takes no new call, and runs `done` when those that it has accepted are over, or else at the deadline.
  void drain(Duration deadline, Task done);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker
