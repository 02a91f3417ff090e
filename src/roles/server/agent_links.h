#pragma once

#include <functional>
#include <map>
#include <memory>

#include "platform/os/line_stream.h"
#include "protocol/agent_messages.h"
#include "roles/server/control_plane.h"

namespace stoker {

// The control streams that agents have dialled, one for each node.
class AgentLinks {
 public:
  AgentLinks(EventLoop& loop, ControlPlane& control, std::function<Result<>(const LogBatch&)> store_logs)
      : loop_(loop), control_(control), store_logs_(std::move(store_logs)) {}

  void accept(NodeId node, Fd socket);

  // Lost if the node is not connected. Its hello puts that right.
  void send(NodeId node, const ToAgent& message);

 private:
  struct Link {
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

  EventLoop& loop_;
  ControlPlane& control_;
  std::function<Result<>(const LogBatch&)> store_logs_;
  std::map<NodeId, Link> links_;
};

}  // namespace stoker
