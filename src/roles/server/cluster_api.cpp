#include <algorithm>
#include <set>

#include "core/control/nodes.h"
#include "core/control/replicas.h"
#include "core/control/runs.h"
#include "platform/os/log.h"
#include "protocol/relay_messages.h"
#include "protocol/suggestion.h"
#include "roles/server/api.h"
#include "roles/server/node_views.h"

namespace stoker::api {
namespace {

bool is_connected(const Exchange& exchange, NodeId node) {
  const control::State& state = exchange.services.control.state();
  return state.cluster.contains(node) && state.connected(node);
}

Result<> get_health(Exchange& exchange) {
  TRY(exchange.services.control.stored());
  const std::optional<NodeId> own = exchange.services.accounts.own_node();
  if (own && !is_connected(exchange, *own)) {
    return fail(ErrorCode::Unavailable, "the node has not connected yet");
  }
  exchange.responder.send({200, "ok\n", "text/plain"});
  return {};
}

Result<> get_info(Exchange& exchange) {
  exchange.responder.send(json_response(Info{STOKER_VERSION, exchange.services.gateway_url,
                                             exchange.caller.tenant_name, exchange.caller.administrator}));
  return {};
}

Result<> list_nodes(Exchange& exchange) {
  exchange.responder.send(json_response(node_views(exchange.services.control.state())));
  return {};
}

Result<> get_node(Exchange& exchange) {
  const std::vector<NodeView> nodes = node_views(exchange.services.control.state());
  const auto node = std::ranges::find(nodes, exchange.arguments[0], &NodeView::name);
  if (node == nodes.end()) {
    return fail(ErrorCode::NotFound, "there is no node named {}; `stoker node list` shows those that exist",
                quote(exchange.arguments[0]));
  }
  exchange.responder.send(json_response(*node));
  return {};
}

Result<> create_join_token(Exchange& exchange) {
  const Duration life = TRY(read_join_token_request(exchange.request.body));
  exchange.responder.send(json_response(TRY(exchange.services.accounts.add_join_token(life)), 201));
  return {};
}

Result<> greet_agent(Exchange& exchange) {
  exchange.responder.send(json_response(Greeting{std::string(kAgentProtocol), STOKER_VERSION}));
  return {};
}

// A name that was asked for must be free. A host's name gets a number if it is not.
Result<std::string> name_for(const Exchange& exchange, NodeId node) {
  const std::optional<std::string_view> asked = exchange.request.parameter("name");
  const std::string wanted(asked.value_or(exchange.request.parameter("host").value_or("")));
  TRY(check_node_name(wanted));
  std::map<NodeId, std::string> names = exchange.services.accounts.node_names();
  for (const auto& [id, ledger] : exchange.services.control.state().cluster) {
    names.try_emplace(id, ledger.node().name);  // once the node of a `stoker up`
  }
  std::set<std::string> taken;
  for (const auto& [id, name] : names) {
    if (id != node) {
      taken.insert(name);
    }
  }
  if (asked && taken.contains(wanted)) {
    return fail(ErrorCode::Conflict,
                "another node is named {}; give this one another --name, or that node's --data-dir", wanted);
  }
  std::string name = wanted;
  for (int number = 2; taken.contains(name); ++number) {
    name = fmt::format("{}-{}", wanted, number);
  }
  return name;
}

// A node that is away may join again, since the first answer can be lost.
Result<> join_node(Exchange& exchange) {
  Accounts& accounts = exchange.services.accounts;
  TRY(accounts.check_join_token(exchange.request));
  const NodeId node = NodeId::parse(exchange.request.parameter("node").value_or("")).value_or(NodeId{});
  if (!node) {
    return fail(ErrorCode::InvalidInput, "node: expected the node's id");
  }
  if (is_connected(exchange, node) || node == accounts.own_node()) {
    return fail(ErrorCode::Conflict,
                "a running node has this data folder or a copy of it; give this one an empty --data-dir");
  }
  Membership membership{TRY(name_for(exchange, node))};
  membership.credential = TRY(accounts.add_node(node, membership.name));
  log::info("node {} has joined", membership.name);
  exchange.responder.send(json_response(membership, 201));
  return {};
}

Result<> check_upgrade(const Exchange& exchange, std::string_view protocol) {
  if (exchange.request.header("Upgrade") != protocol) {
    return fail(ErrorCode::InvalidInput, "this server speaks {}; run the same version of Stoker on the node",
                protocol);
  }
  return {};
}

Result<> connect_node(Exchange& exchange) {
  TRY(check_upgrade(exchange, kAgentProtocol));
  const std::string& name = exchange.services.accounts.node_names().at(exchange.node);
  exchange.responder.upgrade(kAgentProtocol,
                             [&agents = exchange.services.agents, node = exchange.node, name](Fd socket) {
                               agents.accept(node, name, std::move(socket));
                             });
  return {};
}

Result<> connect_relay(Exchange& exchange) {
  TRY(check_upgrade(exchange, kRelayProtocol));
  exchange.responder.upgrade(kRelayProtocol,
                             [&agents = exchange.services.agents, node = exchange.node](Fd socket) {
                               agents.accept_relay(node, std::move(socket));
                             });
  return {};
}

Result<> confirm_node(Exchange& exchange) {
  exchange.responder.send({204});
  return {};
}

Result<> leave(Exchange& exchange) {
  FromAgent message = TRY(exchange.body<FromAgent>());
  auto* last = std::get_if<AgentHello>(&message);
  if (last == nullptr) {
    return fail(ErrorCode::InvalidInput, "the request's body: expected a hello");
  }
  exchange.services.agents.take_leave(
      exchange.node, exchange.services.accounts.node_names().at(exchange.node), std::move(*last));
  exchange.responder.send({204});
  return {};
}

// The node is about to stop its replicas. It gets no more calls or work, while its stream stays open for
// their last lines and exits.
Result<> take_notice(Exchange& exchange) {
  const FromAgent message = TRY(exchange.body<FromAgent>());
  const auto* held = std::get_if<AgentHello>(&message);
  if (held == nullptr) {
    return fail(ErrorCode::InvalidInput, "the request's body: expected a hello");
  }
  exchange.services.control.observe([held, node = exchange.node](control::Step step) {
    if (!step.state.cluster.contains(node)) {
      return;
    }
    control::node_disconnected(step, node);
    // A worker that has succeeded already is no reason to stop its peers.
    for (const ReplicaStatus& status : held->replicas) {
      control::replica_reported(step, node, status);
    }
    control::interrupt_runs_on(step, node);
  });
  exchange.responder.send({204});
  return {};
}

}  // namespace

std::vector<Rule> cluster_routes() {
  return {
      {"GET", "/healthz", Access::Anyone, get_health},
      {"GET", "/v1/info", Access::Tenant, get_info},
      {"GET", "/v1/nodes", Access::Administrator, list_nodes},
      {"GET", "/v1/nodes/{name}", Access::Administrator, get_node},
      {"POST", "/v1/join-tokens", Access::Administrator, create_join_token},
      {"GET", "/v1/agent/server", Access::Anyone, greet_agent},
      {"POST", "/v1/agent/join", Access::Anyone, join_node},
      {"GET", "/v1/agent/membership", Access::Node, confirm_node},
      {"GET", "/v1/agent/stream", Access::Node, connect_node},
      {"GET", "/v1/agent/relay", Access::Node, connect_relay},
      {"POST", "/v1/agent/notice", Access::Node, take_notice},
      {"POST", "/v1/agent/leave", Access::Node, leave},
  };
}

}  // namespace stoker::api
