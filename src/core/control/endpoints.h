#pragma once

#include "core/control/state.h"

// What users ask of an endpoint: to exist as a spec says, to cool down, and to go.
namespace stoker::control {

constexpr std::size_t kMaxEndpointsPerTenant = 10'000;

struct Deployed {
  int revision = 0;
  bool changed = false;
};

Result<Deployed> deploy(Step step, TenantId tenant, EndpointSpec spec);

// Calls in flight finish first. The endpoint leaves the state once its replicas and templates are gone.
Result<EndpointId> delete_endpoint(Step step, TenantId tenant, const std::string& name);
void finish_deleting(Step step, EndpointControl& control);

struct Cooling {
  EndpointId endpoint;
  RevisionId revision;
  Tier to = Tier::Fork;
  Time since;
  std::vector<ReplicaId> replicas;
};

// With no tier asked for, to the fastest that the endpoint has.
Result<Cooling> cool(Step step, TenantId tenant, const std::string& name, std::optional<Tier> asked);

// Whether it is there, or a call has warmed it again since. Fails if it cannot get there.
Result<bool> has_cooled(const State& state, const Cooling& cooling);

}  // namespace stoker::control
