#include "roles/server/agent_links.h"

#include "core/control/nodes.h"
#include "core/control/replicas.h"
#include "platform/os/log.h"

namespace stoker {

void AgentLinks::accept(NodeId node, Fd socket) {
  close(node);
  LineStream::Handlers handlers{[this, node](std::string_view line) { receive(node, line); },
                                [this, node] { close(node); }};
  links_[node].stream = std::make_unique<LineStream>(loop_, std::move(socket), std::move(handlers));
}

void AgentLinks::send(NodeId node, const ToAgent& message) {
  if (const auto link = links_.find(node); link != links_.end()) {
    link->second.stream->send(to_json(message));
  }
}

void AgentLinks::close(NodeId node) {
  const auto link = links_.extract(node);
  if (link && link.mapped().greeted) {
    control_.observe([&](control::Step step) { control::node_disconnected(step, node); });
  }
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
  hello.node.id = node;  // it is whoever its credential says
  links_.at(node).greeted = true;
  control_.observe([&](control::Step step) {
    control::node_connected(step, hello.node, hello.replicas, hello.templates);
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
  log::if_failed(store_logs_(batch).context("log lines were lost"));
  send(node, LogsStored{batch.sandbox, batch.lines.back().number});
}

}  // namespace stoker
