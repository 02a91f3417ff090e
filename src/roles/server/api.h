#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/http/server.h"
#include "protocol/json.h"
#include "roles/server/services.h"

// The REST API: tables of routes, each with who may call it.
namespace stoker::api {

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

enum class Access : std::uint8_t { Anyone, Tenant, Administrator, Node };

struct Rule {
  std::string_view method;
  std::string_view path;  // a segment in braces matches anything
  Access access;
  Handler handler;
};

// Each is at the end of the file that has its handlers: account_api.cpp and so on.
std::vector<Rule> account_routes();
std::vector<Rule> blob_routes();
std::vector<Rule> cluster_routes();
std::vector<Rule> endpoint_routes();
std::vector<Rule> gpu_routes();
std::vector<Rule> job_routes();
std::vector<Rule> scenario_routes();
std::vector<Rule> settings_routes();

http::Server::Handlers handlers(Services& services);

}  // namespace stoker::api
