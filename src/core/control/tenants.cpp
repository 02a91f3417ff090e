#include "core/control/tenants.h"

namespace stoker::control {

void set_tenant(Step step, const Tenant& tenant) {
  step.state.tenants.insert_or_assign(tenant.id, tenant);
}

Result<> check_tenant_is_empty(const State& state, TenantId tenant) {
  const auto named = state.endpoint_names.lower_bound({tenant, ""});
  if (named != state.endpoint_names.end() && named->first.first == tenant) {
    return fail(ErrorCode::Conflict, "it still has endpoints, such as {}; delete them first",
                named->first.second);
  }
  return {};
}

void remove_tenant(Step step, TenantId tenant) {
  step.state.tenants.erase(tenant);
}

void set_settings(Step step, const SchedulerSettings& settings) {
  step.state.settings = settings;
}

}  // namespace stoker::control
