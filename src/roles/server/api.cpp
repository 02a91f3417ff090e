#include "roles/server/api.h"

#include <algorithm>

#include "base/text.h"
#include "protocol/api.h"

namespace stoker::api {
namespace {

const std::vector<Rule>& rules() {
  static const std::vector<Rule> all = [] {
    std::vector<Rule> joined;
    for (const auto routes : {cluster_routes, account_routes, settings_routes, blob_routes, endpoint_routes,
                              gpu_routes, job_routes, scenario_routes}) {
      std::ranges::copy(routes(), std::back_inserter(joined));
    }
    return joined;
  }();
  return all;
}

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
  for (const Rule& rule : rules()) {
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
