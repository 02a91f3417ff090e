#include "core/control/tenants.h"

#include "core/control/gpus.h"

namespace stoker::control {
namespace {

// The first of the tenant's names in a map by tenant and name, or null.
template <typename Names>
const std::string* first_name(const Names& names, TenantId tenant) {
  const auto named = names.lower_bound({tenant, ""});
  return named != names.end() && named->first.first == tenant ? &named->first.second : nullptr;
}

}  // namespace

Result<> check_tenant_exists(const State& state, TenantId tenant) {
  if (!state.tenants.contains(tenant)) {
    return fail(ErrorCode::NotFound, "the tenant has been deleted");
  }
  return {};
}

void set_tenant(Step step, const Tenant& tenant) {
  step.state.tenants.insert_or_assign(tenant.id, tenant);
  step.state.scheduler.set_tenant(tenant);
}

Result<> check_tenant_is_empty(const State& state, TenantId tenant) {
  if (const std::string* name = first_name(state.endpoint_names, tenant)) {
    return fail(ErrorCode::Conflict, "it still has endpoints, such as {}; delete them first", *name);
  }
  if (const std::string* name = first_name(state.job_names, tenant)) {
    return fail(ErrorCode::Conflict, "it still has jobs that have not ended, such as {}; cancel them first",
                *name);
  }
  return {};
}

void remove_tenant(Step step, TenantId tenant) {
  step.state.tenants.erase(tenant);
  step.state.job_counts.erase(tenant);
  step.state.changed_use.erase(tenant);
  step.state.scheduler.remove_tenant(tenant);
}

void set_settings(Step step, const SchedulerSettings& settings) {
  step.state.settings = settings;
  step.state.scheduler.set_settings(settings);
  for (auto& [id, ledger] : step.state.cluster) {
    const bool changed_modes = ledger.pool.change_mig_mode;
    follow_settings(settings, ledger);
    if (ledger.pool.change_mig_mode != changed_modes) {
      send_gpu_orders(step, id);
    }
  }
}

void follow_settings(const SchedulerSettings& settings, sched::NodeLedger& ledger) {
  const auto pool = settings.pools.find(ledger.node().pool);
  ledger.pool = pool == settings.pools.end() ? Pool{} : pool->second;
}

}  // namespace stoker::control
