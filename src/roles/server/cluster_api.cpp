#include <algorithm>

#include "platform/store/account_store.h"
#include "roles/server/api.h"
#include "roles/server/views.h"

namespace stoker::api {
namespace {

Result<> get_health(Exchange& exchange) {
  TRY(exchange.services.control.stored());
  const sched::Cluster& cluster = exchange.services.control.state().cluster;
  if (std::ranges::none_of(cluster, [](const auto& node) { return node.second.schedulable; })) {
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
  std::vector<NodeView> nodes;
  for (const auto& [id, ledger] : exchange.services.control.state().cluster) {
    nodes.push_back(view_of(ledger));
  }
  std::ranges::sort(nodes, {}, &NodeView::name);
  exchange.responder.send(json_response(nodes));
  return {};
}

Result<> connect_node(Exchange& exchange) {
  if (exchange.request.header("Upgrade") != kAgentProtocol) {
    return fail(ErrorCode::InvalidInput, "this server speaks {}; run the same version of Stoker on the node",
                kAgentProtocol);
  }
  exchange.responder.upgrade(kAgentProtocol, [&agents = exchange.services.agents, node = exchange.node](
                                                 Fd socket) { agents.accept(node, std::move(socket)); });
  return {};
}

Result<> list_tenants(Exchange& exchange) {
  std::vector<TenantView> tenants;
  for (const Tenant& tenant : TRY(store::load_tenants(exchange.services.database))) {
    tenants.push_back({tenant.name});
  }
  exchange.responder.send(json_response(tenants));
  return {};
}

Result<> create_tenant(Exchange& exchange) {
  const TenantView asked = TRY(exchange.body<TenantView>());
  exchange.services.control.add_tenant(TRY(exchange.services.accounts.add_tenant(asked.name)));
  exchange.responder.send(json_response(asked, 201));
  return {};
}

Result<> create_token(Exchange& exchange) {
  const TokenRequest asked = TRY(exchange.body<TokenRequest>());
  std::string token = TRY(exchange.services.accounts.add_token(asked.tenant));
  exchange.responder.send(json_response(NewToken{std::move(token)}, 201));
  return {};
}

}  // namespace

std::vector<Rule> cluster_routes() {
  return {
      {"GET", "/healthz", Access::Anyone, get_health},
      {"GET", "/v1/info", Access::Tenant, get_info},
      {"GET", "/v1/nodes", Access::Administrator, list_nodes},
      {"GET", "/v1/tenants", Access::Administrator, list_tenants},
      {"POST", "/v1/tenants", Access::Administrator, create_tenant},
      {"POST", "/v1/tokens", Access::Administrator, create_token},
      {"GET", "/v1/agent/stream", Access::Node, connect_node},
  };
}

}  // namespace stoker::api
