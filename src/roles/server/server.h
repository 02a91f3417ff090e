#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "core/model/route.h"
#include "core/model/tenant.h"
#include "platform/os/event_loop.h"
#include "platform/os/file.h"

namespace stoker {

// The control plane and its REST API. It lives on one loop, and every method and callback runs there.
class Server {
 public:
  struct Options {
    Path data_dir;
    std::string gateway_url;
  };

  // What its gateway must hear, in this order.
  struct Wiring {
    std::function<void(std::unordered_map<std::string, Caller>)> set_tokens;
    std::function<void(ReplicaId, std::string cause)> replica_ended;
    std::function<void(EndpointId, std::optional<Route>)> set_route;
    std::function<void(NodeId, Fd)> add_relay_connection;
    std::function<void(NodeId, bool vanished)> node_left;
  };

  // Opens or makes the database, and tells the gateway what it holds.
  static Result<std::unique_ptr<Server>> open(EventLoop& loop, Fd listener, const Options& options,
                                              Wiring wiring);
  ~Server();

  // The credential for an agent in this process. The server is not healthy until that has connected.
  Result<std::string> add_own_node(NodeId node, const std::string& name);
  void report(Load load);

  // Of the workers on connected nodes; zero if there is none.
  Duration longest_grace() const;

  // Has every replica stop at once and starts no more, then runs `done`, at the deadline if not before.
  void stop_replicas(Duration deadline, Task done);

 private:
  struct State;
  explicit Server(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace stoker
