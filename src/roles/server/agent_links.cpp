#include "roles/server/agent_links.h"

#include "core/control/gpus.h"
#include "core/control/nodes.h"
#include "core/control/replicas.h"
#include "platform/os/log.h"
#include "platform/os/tcp.h"

namespace stoker {
namespace {

void log_fault(const std::string& node, const GpuFault& fault) {
  log::warning("node {} reports a fault of {}: {}", node, fault.uuid, fault.reason);
}

}  // namespace

void AgentLinks::accept(NodeId node, std::string name, Fd socket) {
  close(node);
  notice_silent_peer(socket);
  LineStream::Handlers handlers{[this, node](std::string_view line) { receive(node, line); },
                                [this, node] { close(node); }};
  links_[node] = {std::move(name),
                  std::make_unique<LineStream>(loop_, std::move(socket), std::move(handlers))};
}

void AgentLinks::accept_relay(NodeId node, Fd socket) const {
  if (links_.contains(node)) {
    wiring_.add_relay_connection(node, std::move(socket));
  }
}

void AgentLinks::take_leave(NodeId node, const std::string& name, AgentHello last) {
  close(node);
  last.node.id = node;
  last.node.name = name;
  // In one step, so that nothing is placed on it in between.
  control_.observe([&](control::Step step) {
    control::node_connected(step, last.node, last.replicas, {}, last.faults);
    control::node_disconnected(step, node);
  });
}

void AgentLinks::send(NodeId node, const ToAgent& message) {
  if (const auto link = links_.find(node); link != links_.end()) {
    link->second.stream->send(to_json(message));
  }
}

void AgentLinks::close(NodeId node) {
  const auto link = links_.extract(node);
  if (!link) {
    return;
  }
  const bool vanished = link.mapped().stream->peer_fell_silent();
  if (link.mapped().greeted) {
    log::warning("node {} {}", link.mapped().name, vanished ? "has stopped answering" : "has disconnected");
    control_.observe([&](control::Step step) { control::node_disconnected(step, node); });
  }
  wiring_.node_left(node, vanished);
}

void AgentLinks::receive(NodeId node, std::string_view line) {
  Result<FromAgent> message = from_json<FromAgent>(line);
  if (!message) {
    log::warning("ignoring a message from node {}: {}", node, message.error().message);
  } else if (links_.at(node).greeted || std::holds_alternative<AgentHello>(*message) ||
             std::holds_alternative<LogBatch>(*message)) {
    std::visit([&](auto& alternative) { handle(node, alternative); }, *message);
  }
}

void AgentLinks::handle(NodeId node, AgentHello& hello) {
  Link& link = links_.at(node);
  hello.node.id = node;
  hello.node.name = link.name;
  link.greeted = true;
  log::info("node {} has connected", link.name);
  for (const GpuFault& fault : hello.faults) {
    log_fault(link.name, fault);
  }
  control_.observe([&](control::Step step) {
    control::node_connected(step, hello.node, hello.replicas, hello.templates, hello.faults);
    for (const RevisionId revision : hello.revisions) {
      control::revision_reported(step, node, revision);
    }
  });
}

void AgentLinks::handle(NodeId node, const ReplicaStatus& status) {
  control_.observe([&](control::Step step) { control::replica_reported(step, node, status); });
}

void AgentLinks::handle(NodeId node, const TemplateChanged& changed) {
  control_.observe([&](control::Step step) { control::template_reported(step, node, changed.status); });
}

void AgentLinks::handle(NodeId node, const TemplateGone& gone) {
  control_.observe([&](control::Step step) { control::template_gone(step, node, gone.revision); });
}

void AgentLinks::handle(NodeId node, const LogBatch& batch) {
  if (batch.lines.empty()) {
    return;
  }
  // Lines that cannot be stored are given up, since a keeper does not exit while it holds any.
  log::if_failed(wiring_.store_logs(node, batch).context("log lines were lost"));
  send(node, LogsStored{batch.sandbox, batch.lines.back().number});
}

void AgentLinks::handle(NodeId node, NodeChanged& changed) {
  changed.node.id = node;
  changed.node.name = links_.at(node).name;
  control_.observe([&](control::Step step) { control::node_changed(step, changed.node); });
}

void AgentLinks::handle(NodeId node, GpuReadings& readings) {
  control_.observe(
      [&](control::Step step) { control::gpu_readings_reported(step, node, std::move(readings)); });
}

void AgentLinks::handle(NodeId node, const GpuFault& fault) {
  log_fault(links_.at(node).name, fault);
  control_.observe([&](control::Step step) { control::gpu_fault_reported(step, node, fault); });
}

}  // namespace stoker
