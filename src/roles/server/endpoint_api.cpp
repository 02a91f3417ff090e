#include "core/control/endpoints.h"
#include "core/control/tiers.h"
#include "platform/store/control_store.h"
#include "protocol/spec_json.h"
#include "roles/server/api.h"
#include "roles/server/log_pages.h"
#include "roles/server/parameters.h"
#include "roles/server/source_check.h"
#include "roles/server/views.h"

namespace stoker::api {
namespace {

constexpr Duration kMaxDrainWait = 15min;
constexpr int kExitsShown = 10;

using Answer = Waiters::Answer;

Result<const control::EndpointControl*> find_endpoint(const Services& services, const Caller& caller,
                                                      const std::string& name) {
  const control::State& state = services.control.state();
  return &state.endpoints.at(TRY(state.id_of(caller.tenant, name)));
}

Result<http::Response> describe_endpoint(Services& services, const Caller& caller, const std::string& name) {
  const control::EndpointControl& control = *TRY(find_endpoint(services, caller, name));
  const control::State& state = services.control.state();
  EndpointView view = view_of(state, control, services.gateway_url, now());
  for (const control::TierStanding& standing : control::tiers_of(state, control, now())) {
    view.tiers.push_back({standing.tier, standing.usable, standing.reason});
  }
  for (const store::EndedReplica& ended :
       TRY(store::ended_replicas(services.database, caller.tenant, control.endpoint.id, kExitsShown))) {
    view.exits.push_back(view_of(state, ended.replica, ended.revision_number));
  }
  return json_response(view);
}

Result<http::Response> deploy(Services& services, const Caller& caller, const EndpointSpec& spec) {
  const control::Deployed deployed = TRY(services.control.request(
      [&](control::Step step) { return control::deploy(step, caller.tenant, spec); }));
  return json_response(Deployment{spec.name, deployed.revision, deployed.changed,
                                  url_of(services.gateway_url, caller.tenant_name, spec.name)});
}

Result<> list_endpoints(Exchange& exchange) {
  const control::State& state = exchange.services.control.state();
  const TenantId tenant = exchange.caller.tenant;
  std::vector<EndpointView> views;
  for (auto named = state.endpoint_names.lower_bound({tenant, ""});
       named != state.endpoint_names.end() && named->first.first == tenant; ++named) {
    views.push_back(view_of(state, state.endpoints.at(named->second), exchange.services.gateway_url, now()));
  }
  exchange.responder.send(json_response(views));
  return {};
}

Result<> get_endpoint(Exchange& exchange) {
  exchange.responder.send(TRY(describe_endpoint(exchange.services, exchange.caller, exchange.arguments[0])));
  return {};
}

Result<> put_endpoint(Exchange& exchange) {
  const EndpointSpec spec = TRY(spec_from_json(exchange.request.body));
  if (spec.name != exchange.arguments[0]) {
    return fail(ErrorCode::InvalidInput, "the spec is named {}, so PUT it to /v1/endpoints/{}", spec.name,
                spec.name);
  }
  accept_if_uploaded(exchange, spec.workload,
                     [&services = exchange.services, caller = exchange.caller, spec] {
                       return deploy(services, caller, spec);
                     });
  return {};
}

Result<> delete_endpoint(Exchange& exchange) {
  Services& services = exchange.services;
  const EndpointId id = TRY(services.control.request([&](control::Step step) {
    return control::delete_endpoint(step, exchange.caller.tenant, exchange.arguments[0]);
  }));
  services.waiters.add(
      as_owner(id), exchange.responder, kMaxDrainWait, [&services, id](bool time_is_up) -> Answer {
        if (!services.control.state().endpoints.contains(id)) {
          return http::Response{204};
        }
        if (time_is_up) {
          return fail(ErrorCode::Timeout,
                      "it still has calls in flight; it takes no new ones, and goes when they end");
        }
        return std::nullopt;
      });
  return {};
}

Result<> cool_endpoint(Exchange& exchange) {
  Services& services = exchange.services;
  const Caller& caller = exchange.caller;
  const std::string& name = exchange.arguments[0];
  const std::optional<Tier> to = TRY(exchange.body<CoolRequest>()).to;
  const control::Cooling cooling = TRY(services.control.request(
      [&](control::Step step) { return control::cool(step, caller.tenant, name, to); }));
  const auto check = [&services, caller, name, cooling](bool time_is_up) -> Answer {
    if (TRY(control::has_cooled(services.control.state(), cooling))) {
      return TRY(describe_endpoint(services, caller, name));
    }
    if (time_is_up) {
      return fail(ErrorCode::Timeout, "its replicas still have calls in flight, and cool when those end");
    }
    return std::nullopt;
  };
  services.waiters.add(as_owner(cooling.endpoint), exchange.responder, kMaxDrainWait, check);
  return {};
}

Result<> get_revision(Exchange& exchange) {
  Services& services = exchange.services;
  const Endpoint endpoint = TRY(find_endpoint(services, exchange.caller, exchange.arguments[0]))->endpoint;
  const std::int64_t asked = TRY(count_from("the revision", exchange.arguments[1]));
  const int number = std::in_range<int>(asked) ? static_cast<int>(asked) : 0;
  const auto check = [&services, endpoint, number](bool time_is_up) -> Answer {
    const Revision revision =
        TRY(store::find_revision(services.database, endpoint.tenant, endpoint.id, number));
    if (revision.state == RevisionState::Starting && !time_is_up) {
      return std::nullopt;
    }
    RevisionView view = view_of(services.control.state(), revision, now());
    view.start = TRY(store::latest_start(services.database, endpoint.tenant, revision.id));
    return json_response(view);
  };
  services.waiters.add(as_owner(endpoint.id), exchange.responder, TRY(wait_parameter(exchange.request)),
                       check);
  return {};
}

Result<> get_logs(Exchange& exchange) {
  Services& services = exchange.services;
  const Endpoint endpoint = TRY(find_endpoint(services, exchange.caller, exchange.arguments[0]))->endpoint;
  return send_log_page(exchange, as_owner(endpoint.id), [&services, endpoint]() -> Result<> {
    if (!services.control.state().endpoints.contains(endpoint.id)) {
      return fail(ErrorCode::NotFound, "{} was deleted", endpoint.name);
    }
    return {};
  });
}

}  // namespace

std::vector<Rule> endpoint_routes() {
  return {
      {"GET", "/v1/endpoints", Access::Tenant, list_endpoints},
      {"GET", "/v1/endpoints/{name}", Access::Tenant, get_endpoint},
      {"PUT", "/v1/endpoints/{name}", Access::Tenant, put_endpoint},
      {"DELETE", "/v1/endpoints/{name}", Access::Tenant, delete_endpoint},
      {"POST", "/v1/endpoints/{name}/cool", Access::Tenant, cool_endpoint},
      {"GET", "/v1/endpoints/{name}/revisions/{number}", Access::Tenant, get_revision},
      {"GET", "/v1/endpoints/{name}/logs", Access::Tenant, get_logs},
  };
}

}  // namespace stoker::api
