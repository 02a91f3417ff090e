#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/blob/blob_folder.h"
#include "platform/http/server.h"
#include "protocol/json.h"
#include "roles/server/accounts.h"
#include "roles/server/agent_links.h"
#include "roles/server/control_plane.h"
#include "roles/server/waiters.h"

// The REST API: one table of routes, each with who may call it.
namespace stoker::api {

struct Services {
  EventLoop& loop;
  WorkerPool& workers;
  Database& database;
  const BlobFolder& blobs;
  Accounts& accounts;
  ControlPlane& control;
  AgentLinks& agents;
  Waiters& waiters;
  std::string gateway_url;
};

// A request that has been let in.
struct Exchange {
  Services& services;
  http::Request& request;
  http::Responder responder;
  std::vector<std::string> arguments;  // the path's variable segments
  Caller caller;
  NodeId node;  // on a node's routes, which have no caller

  template <typename Body>
  Result<Body> body() const {
    return from_json<Body>(request.body).context("the request's body");
  }
};

template <typename Body>
http::Response json_response(const Body& body, int status = 200) {
  return {status, to_json(body)};
}

// A handler answers through its exchange's responder, now or later, or else returns the failure to send.
using Handler = Result<> (*)(Exchange&);

http::Server::Handlers handlers(Services& services);

// endpoint_api.cpp
Result<> list_endpoints(Exchange& exchange);
Result<> get_endpoint(Exchange& exchange);
Result<> put_endpoint(Exchange& exchange);
Result<> delete_endpoint(Exchange& exchange);
Result<> cool_endpoint(Exchange& exchange);
Result<> get_revision(Exchange& exchange);
Result<> get_logs(Exchange& exchange);

// blob_api.cpp
Result<> find_missing_blobs(Exchange& exchange);
Result<> put_blob(Exchange& exchange);
Result<> get_blob_for_node(Exchange& exchange);

// cluster_api.cpp
Result<> get_health(Exchange& exchange);
Result<> get_info(Exchange& exchange);
Result<> list_nodes(Exchange& exchange);
Result<> connect_node(Exchange& exchange);
Result<> list_tenants(Exchange& exchange);
Result<> create_tenant(Exchange& exchange);
Result<> create_token(Exchange& exchange);

}  // namespace stoker::api
