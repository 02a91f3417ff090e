#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "platform/os/line_stream.h"
#include "protocol/agent_messages.h"
#include "roles/server/control_plane.h"

namespace stoker {

// The control streams that agents have dialled, one for each node. A node speaks only for itself: its
// credential says who it is, whatever its messages claim.
class AgentLinks {
 public:
  struct Wiring {
    std::function<Result<>(NodeId, const LogBatch&)> store_logs;
    std::function<void(NodeId, Fd)> add_relay_connection;
    // `vanished`: it fell silent, so its other connections will not close by themselves either.
    std::function<void(NodeId, bool vanished)> node_left;
  };

  AgentLinks(EventLoop& loop, ControlPlane& control, Wiring wiring)
      : loop_(loop), control_(control), wiring_(std::move(wiring)) {}

  void accept(NodeId node, std::string name, Fd socket);
  void accept_relay(NodeId node, Fd socket) const;

  // The agent has ended its replicas and is going. `last` has their exits.
  void take_leave(NodeId node, const std::string& name, AgentHello last);

  // Lost if the node is not connected. Its hello puts that right.
  void send(NodeId node, const ToAgent& message);

 private:
  struct Link {
    std::string name;
    std::unique_ptr<LineStream> stream;
    bool greeted = false;
  };

  void receive(NodeId node, std::string_view line);
  void close(NodeId node);

  void handle(NodeId node, AgentHello& hello);
  void handle(NodeId node, const ReplicaStatus& status);
  void handle(NodeId node, const TemplateChanged& changed);
  void handle(NodeId node, const TemplateGone& gone);
  void handle(NodeId node, const LogBatch& batch);
  void handle(NodeId node, NodeChanged& changed);
  void handle(NodeId node, GpuReadings& readings);
  void handle(NodeId node, const GpuFault& fault);

  EventLoop& loop_;
  ControlPlane& control_;
  Wiring wiring_;
  std::map<NodeId, Link> links_;
};

}  // namespace stoker
