#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>

#include "base/id.h"
#include "platform/os/line_reader.h"

namespace stoker {

// The idle connections that other nodes' agents have dialled, which it binds to replicas as calls need them.
// It lives on the gateway's loop.
class RelayPool {
 public:
  static constexpr std::size_t kMaxWaiting = 100'000;  // for a node
  // How long a dial may wait for a connection, and how long more than the spare ones stay idle.
  static constexpr Duration kPatience = 10s;

  using Dialled = std::move_only_function<void(Result<Fd>)>;

  explicit RelayPool(EventLoop& loop) : loop_(loop), sweep_timer_(loop) {}

  void add(NodeId node, Fd socket);

  // `done` gets a connection only once the agent has reached the replica, so a call that fails here is known
  // not to have arrived.
  void dial(NodeId node, ReplicaId replica, Dialled done);

  // Closes its idle connections and fails its dials. Connections that calls have are left alone.
  void remove(NodeId node);

 private:
  struct Dial {
    ReplicaId replica;
    Dialled done;
    Time since;
  };

  struct Line {
    std::optional<LineReader> reader;
    std::optional<Dial> dial;  // that it is being bound for
    Time since;
  };
  using Lines = std::list<Line>;

  struct NodeLines {
    Lines idle;  // oldest first
    Lines binding;
    std::deque<Dial> waiting;
  };

  void match(NodeLines& node);
  void heard(NodeLines& node, Lines::iterator line, const std::optional<std::string>& answer);
  void sweep_later();
  void sweep();

  EventLoop& loop_;
  std::map<NodeId, NodeLines> nodes_;
  Timer sweep_timer_;
};

}  // namespace stoker
