#include <algorithm>

#include "base/unit_text.h"
#include "core/control/tenants.h"
#include "platform/store/account_store.h"
#include "protocol/suggestion.h"
#include "roles/server/api.h"
#include "roles/server/node_views.h"

namespace stoker::api {
namespace {

Result<Tenant> find_tenant(const Services& services, std::string_view name) {
  for (const auto& [id, tenant] : services.control.state().tenants) {
    if (tenant.name == name) {
      return tenant;
    }
  }
  return fail(ErrorCode::NotFound, "there is no tenant named {}; `stoker tenant list` shows those that exist",
              quote(name));
}

TenantView tenant_view(const Services& services, const Tenant& tenant) {
  const sched::TenantStanding standing = services.control.state().scheduler.standing(tenant.id, now());
  return {tenant.name, tenant.policy, standing.allocated, standing.waiting, standing.fair_share};
}

// Quotas may exceed the cluster, since nodes may be about to join.
std::vector<std::string> quota_warnings(const control::State& state, const TenantPolicy& policy) {
  const std::vector<NodeView> nodes = node_views(state);
  std::vector<std::string> warnings;
  const auto compare = [&](std::string_view what, MilliGpu promised, int present) {
    if (promised > kWholeGpu * present) {
      warnings.push_back(
          fmt::format("quotas add up to {} {} and the cluster has {}, so not all can be met at once",
                      to_text(promised), what, present));
    }
  };
  MilliGpu overall;
  for (const auto& [id, tenant] : state.tenants) {
    overall += whole_quota(tenant.policy);
  }
  compare("GPUs", overall, count_gpus(nodes));
  for (const auto& [family, own] : policy.model_quotas) {
    MilliGpu promised;
    for (const auto& [id, tenant] : state.tenants) {
      for (const auto& [model, amount] : tenant.policy.model_quotas) {
        promised += model_matches(family, model) ? amount : MilliGpu{};
      }
    }
    compare(family + " GPUs", promised, count_gpus(nodes, family));
  }
  for (const auto& [family, most] : policy.model_limits) {
    if (count_gpus(nodes, family) == 0) {
      warnings.push_back(
          fmt::format("the cluster has no {} GPU to limit; `stoker gpu list` shows its models", family));
    }
  }
  return warnings;
}

void apply(const Exchange& exchange, const Tenant& tenant, int status) {
  ControlPlane& control = exchange.services.control;
  control.observe([&](control::Step step) { control::set_tenant(step, tenant); });
  TenantView view = tenant_view(exchange.services, tenant);
  view.warnings = quota_warnings(control.state(), tenant.policy);
  exchange.responder.send({status, write_view(view)});
}

Result<> list_tenants(Exchange& exchange) {
  std::vector<TenantView> views;
  for (const auto& [id, tenant] : exchange.services.control.state().tenants) {
    views.push_back(tenant_view(exchange.services, tenant));
  }
  std::ranges::sort(views, {}, &TenantView::name);
  exchange.responder.send({200, write_views(views)});
  return {};
}

Result<> get_tenant(Exchange& exchange) {
  const Tenant tenant = TRY(find_tenant(exchange.services, exchange.arguments[0]));
  exchange.responder.send({200, write_view(tenant_view(exchange.services, tenant))});
  return {};
}

Result<> create_tenant(Exchange& exchange) {
  const Tenant asked = TRY(read_new_tenant(exchange.request.body));
  apply(exchange, TRY(exchange.services.accounts.add_tenant(asked.name, asked.policy)), 201);
  return {};
}

Result<> change_tenant(Exchange& exchange) {
  Tenant tenant = TRY(find_tenant(exchange.services, exchange.arguments[0]));
  tenant.policy = TRY(changed(tenant.policy, exchange.request.body));
  TRY(store::set_policy(exchange.services.database, tenant.id, tenant.policy));
  apply(exchange, tenant, 200);
  return {};
}

Result<> delete_tenant(Exchange& exchange) {
  ControlPlane& control = exchange.services.control;
  const Tenant tenant = TRY(find_tenant(exchange.services, exchange.arguments[0]));
  if (tenant.name == kDefaultTenant) {
    return fail(ErrorCode::Conflict,
                "the administrator's token acts for {}, so that tenant cannot be deleted", kDefaultTenant);
  }
  TRY(control.stored());  // or else the store may still hold work that is gone from memory
  if (const Result<> empty = control::check_tenant_is_empty(control.state(), tenant.id); !empty) {
    return fail(empty.error().code, "{}. To act for it, use a token from: stoker token create --tenant {}",
                empty.error().message, tenant.name);
  }
  TRY(exchange.services.accounts.remove_tenant(tenant.id));
  control.observe([&](control::Step step) { control::remove_tenant(step, tenant.id); });
  exchange.responder.send({204});
  return {};
}

Result<> list_tokens(Exchange& exchange) {
  std::optional<TenantId> only;
  if (const std::optional<std::string_view> name = exchange.request.parameter("tenant")) {
    only = TRY(find_tenant(exchange.services, *name)).id;
  }
  std::vector<TokenView> views;
  for (const store::Token& token : TRY(store::load_tokens(exchange.services.database))) {
    if (!only || token.caller.tenant == only) {
      views.push_back({token.id, token.caller.tenant_name, token.caller.administrator, token.created});
    }
  }
  exchange.responder.send(json_response(views));
  return {};
}

Result<> create_token(Exchange& exchange) {
  const Tenant tenant = TRY(find_tenant(exchange.services, TRY(read_token_request(exchange.request.body))));
  const NewToken made = TRY(exchange.services.accounts.add_token({tenant.id, tenant.name, false}));
  exchange.responder.send(json_response(made, 201));
  return {};
}

Result<> revoke_token(Exchange& exchange) {
  TRY(exchange.services.accounts.revoke_token(exchange.arguments[0]));
  exchange.responder.send({204});
  return {};
}

}  // namespace

std::vector<Rule> account_routes() {
  return {
      {"GET", "/v1/tenants", Access::Administrator, list_tenants},
      {"POST", "/v1/tenants", Access::Administrator, create_tenant},
      {"GET", "/v1/tenants/{name}", Access::Administrator, get_tenant},
      {"PATCH", "/v1/tenants/{name}", Access::Administrator, change_tenant},
      {"DELETE", "/v1/tenants/{name}", Access::Administrator, delete_tenant},
      {"GET", "/v1/tokens", Access::Administrator, list_tokens},
      {"POST", "/v1/tokens", Access::Administrator, create_token},
      {"DELETE", "/v1/tokens/{id}", Access::Administrator, revoke_token},
  };
}

}  // namespace stoker::api
