#include "roles/server/api.h"

#include <array>

#include "base/text.h"
#include "protocol/api.h"

namespace stoker::api {
namespace {

enum class Access : std::uint8_t { Anyone, Tenant, Administrator, Node };

struct Rule {
  std::string_view method;
  std::string_view path;  // a segment in braces matches anything
  Access access;
  Handler handler;
};

constexpr std::array kRules{
    Rule{"GET", "/healthz", Access::Anyone, get_health},
    Rule{"GET", "/v1/info", Access::Tenant, get_info},
    Rule{"POST", "/v1/blobs/missing", Access::Tenant, find_missing_blobs},
    Rule{"PUT", "/v1/blobs/{digest}", Access::Tenant, put_blob},
    Rule{"GET", "/v1/endpoints", Access::Tenant, list_endpoints},
    Rule{"GET", "/v1/endpoints/{name}", Access::Tenant, get_endpoint},
    Rule{"PUT", "/v1/endpoints/{name}", Access::Tenant, put_endpoint},
    Rule{"DELETE", "/v1/endpoints/{name}", Access::Tenant, delete_endpoint},
    Rule{"POST", "/v1/endpoints/{name}/cool", Access::Tenant, cool_endpoint},
    Rule{"GET", "/v1/endpoints/{name}/revisions/{number}", Access::Tenant, get_revision},
    Rule{"GET", "/v1/endpoints/{name}/logs", Access::Tenant, get_logs},
    Rule{"GET", "/v1/nodes", Access::Administrator, list_nodes},
    Rule{"GET", "/v1/tenants", Access::Administrator, list_tenants},
    Rule{"POST", "/v1/tenants", Access::Administrator, create_tenant},
    Rule{"POST", "/v1/tokens", Access::Administrator, create_token},
    Rule{"GET", "/v1/agent/stream", Access::Node, connect_node},
    Rule{"GET", "/v1/agent/replicas/{replica}/blobs/{digest}", Access::Node, get_blob_for_node},
};

struct Match {
  const Rule* rule = nullptr;
  std::vector<std::string> arguments;
  Caller caller;
  NodeId node;
};

std::optional<std::vector<std::string>> match_path(std::string_view pattern,
                                                   const std::vector<std::string>& path) {
  const std::vector<std::string_view> segments = split(pattern, '/');
  if (segments.size() != path.size()) {
    return std::nullopt;
  }
  std::vector<std::string> arguments;
  for (std::size_t i = 0; i < path.size(); ++i) {
    if (segments[i].starts_with('{')) {
      arguments.push_back(path[i]);
    } else if (segments[i] != path[i]) {
      return std::nullopt;
    }
  }
  return arguments;
}

Result<Match> find_rule(const http::Request& request) {
  std::vector<std::string_view> other_methods;
  for (const Rule& rule : kRules) {
    if (std::optional<std::vector<std::string>> arguments = match_path(rule.path, request.path)) {
      if (rule.method == request.method) {
        return Match{&rule, std::move(*arguments)};
      }
      other_methods.push_back(rule.method);
    }
  }
  if (!other_methods.empty()) {
    return fail(ErrorCode::InvalidInput, "this route takes {}, not {}", fmt::join(other_methods, " or "),
                request.method);
  }
  return fail(
      ErrorCode::NotFound,
      "the API has no such route. Calls to endpoints go to the gateway, whose address is in /v1/info");
}

Result<Match> authorise(const Accounts& accounts, const http::Request& request) {
  Match match = TRY(find_rule(request));
  const Access access = match.rule->access;
  if (access == Access::Node) {
    match.node = TRY(accounts.node_of(request));
  } else if (access != Access::Anyone) {
    match.caller = TRY(accounts.caller_of(request));
  }
  if (access == Access::Administrator && !match.caller.administrator) {
    return fail(ErrorCode::Forbidden, "this route needs the administrator's token");
  }
  if (access == Access::Anyone &&
      (request.header("Transfer-Encoding") || request.header("Content-Length").value_or("0") != "0")) {
    return fail(ErrorCode::InvalidInput, "this route takes no body");
  }
  return match;
}

Result<> dispatch(Services& services, http::Request& request, const http::Responder& responder) {
  Match match = TRY(authorise(services.accounts, request));
  Exchange exchange{services,  request, responder, std::move(match.arguments), std::move(match.caller),
                    match.node};
  return match.rule->handler(exchange);
}

}  // namespace

http::Server::Handlers handlers(Services& services) {
  const auto admit = [&services](const http::Request& request) -> Result<> {
    TRY(authorise(services.accounts, request));
    return {};
  };
  const auto handle = [&services](http::Request request, const http::Responder& responder) {
    if (const Result<> handled = dispatch(services, request, responder); !handled) {
      responder.send(http::error_response(handled.error()));
    }
  };
  return {admit, handle};
}

}  // namespace stoker::api
