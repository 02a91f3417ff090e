#pragma once

#include "core/control/state.h"
#include "core/model/settings.h"

// What an administrator changes. These make no records: the caller stores the change itself.
namespace stoker::control {

// A request may outlive its tenant.
Result<> check_tenant_exists(const State& state, TenantId tenant);

void set_tenant(Step step, const Tenant& tenant);

// Fails, and says what is left, while it has endpoints or jobs that have not ended.
Result<> check_tenant_is_empty(const State& state, TenantId tenant);
void remove_tenant(Step step, TenantId tenant);

void set_settings(Step step, const SchedulerSettings& settings);
void follow_settings(const SchedulerSettings& settings, sched::NodeLedger& ledger);

}  // namespace stoker::control
