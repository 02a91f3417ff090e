#include "core/control/endpoints.h"

#include <algorithm>

#include "core/control/claims.h"
#include "core/control/parking.h"
#include "core/control/replicas.h"
#include "core/control/revisions.h"
#include "core/control/tenants.h"
#include "core/control/tiers.h"

namespace stoker::control {
namespace {

Result<EndpointControl*> create_endpoint(Step step, TenantId tenant, const std::string& name) {
  if (step.state.job_names.contains({tenant, name})) {
    return fail(
        ErrorCode::Conflict,
        "{} is the name of a job that has not ended, and endpoints and jobs share their names; choose "
        "another, or `stoker job cancel {}`",
        name, name);
  }
  const auto& names = step.state.endpoint_names;
  const auto count =
      std::distance(names.lower_bound({tenant, ""}), names.lower_bound({TenantId{tenant.value + 1}, ""}));
  if (static_cast<std::size_t>(count) >= kMaxEndpointsPerTenant) {
    return fail(ErrorCode::Conflict, "a tenant may have {} endpoints; delete one that is no longer needed",
                kMaxEndpointsPerTenant);
  }
  const Endpoint endpoint{step.state.ids.next<EndpointId>(), tenant, name, step.now};
  EndpointControl& control = step.state.endpoints[endpoint.id];
  control.endpoint = endpoint;
  step.state.endpoint_names[{tenant, name}] = endpoint.id;
  step.effects.records.emplace_back(endpoint);
  return &control;
}

Result<> check_can_cool(const Revision& serving, Tier to) {
  const EndpointSpec& spec = serving.spec;
  if (to != Tier::Parked && to != Tier::Fork && to != Tier::Fresh) {
    return fail(ErrorCode::InvalidInput, "an endpoint cannot be cooled to {}; use parked, fork or fresh",
                to_text(to));
  }
  if (to == Tier::Fork && !spec.workload.python) {
    return fail(ErrorCode::Conflict,
                "{} is an HTTP server, and only Python functions and classes fork; use --to fresh",
                spec.name);
  }
  if (spec.scale.min_replicas > 0) {
    return fail(ErrorCode::Conflict,
                "{} has min_replicas {}, which keeps it warm; deploy it with min_replicas 0 first", spec.name,
                spec.scale.min_replicas);
  }
  return {};
}

Result<> check_can_park(const State& state, const EndpointControl& control, Time now) {
  const std::string& name = control.endpoint.name;
  if (const std::string objection = why_it_cannot_park(state, control, now); !objection.empty()) {
    return fail(ErrorCode::Conflict,
                "{} cannot be parked: {}. `stoker endpoint get {}` shows its other tiers", name, objection,
                name);
  }
  if (next_tier(state, control) > Tier::Parked) {
    return fail(ErrorCode::Conflict, "{} has no replica that is ready, so none to park; call it first", name);
  }
  return {};
}

Result<bool> has_parked(const EndpointControl& control, const Cooling& cooling) {
  const auto is_on_its_way = [&](ReplicaId id) {
    const auto replica = control.replicas.find(id);
    return replica != control.replicas.end() && replica->second.state >= ReplicaState::Draining &&
           replica->second.state != ReplicaState::Parked;
  };
  if (std::ranges::any_of(cooling.replicas, is_on_its_way)) {
    return false;
  }
  if (control.replicas.empty()) {
    const std::string failure = control.park.failure_since(cooling.since);
    const std::string& cause = failure.empty() ? control.last_without_room : failure;
    return fail(ErrorCode::Conflict, "{} is at zero, but was not parked: {}", control.endpoint.name,
                cause.empty() ? "its log says why" : cause);
  }
  return true;
}

}  // namespace

Result<Deployed> deploy(Step step, TenantId tenant, EndpointSpec spec) {
  TRY(check_tenant_exists(step.state, tenant));
  TRY(check_fits_a_node(step.state, tenant, spec).context(spec.name));
  TRY(check_fits_the_quota(step.state, tenant, spec).context(spec.name));
  const Result<EndpointId> id = step.state.id_of(tenant, spec.name);
  EndpointControl* control =
      id ? &step.state.endpoints.at(*id) : TRY(create_endpoint(step, tenant, spec.name));
  if (control->endpoint.deleting) {
    return fail(ErrorCode::Conflict,
                "{} is being deleted; deploy it again once its calls in flight have finished", spec.name);
  }

  const Revision* starting = control->revision_in(RevisionState::Starting);
  if (starting != nullptr && starting->spec == spec) {
    return Deployed{starting->number, false};
  }
  const Revision* serving = control->revision_in(RevisionState::Serving);
  if (serving != nullptr && serving->spec == spec) {
    if (starting != nullptr) {
      abandon(step, *control, starting->id, fmt::format("revision {} was deployed again", serving->number));
    }
    return Deployed{serving->number, false};
  }
  return Deployed{add_revision(step, *control, std::move(spec)).number, true};
}

Result<EndpointId> delete_endpoint(Step step, TenantId tenant, const std::string& name) {
  EndpointControl& control = step.state.endpoints.at(TRY(step.state.id_of(tenant, name)));
  control.endpoint.deleting = true;
  step.effects.records.emplace_back(control.endpoint);
  step.state.changed.insert(control.endpoint.id);
  if (const Revision* starting = control.revision_in(RevisionState::Starting)) {
    abandon(step, control, starting->id, "the endpoint was deleted");
  }
  if (const Revision* serving = control.revision_in(RevisionState::Serving)) {
    retire(step, control, serving->id);
  }
  return control.endpoint.id;
}

void finish_deleting(Step step, EndpointControl& control) {
  State& state = step.state;
  const auto has_template = [&](const auto& entry) { return state.templates.contains(entry.first); };
  if (!control.replicas.empty() || std::ranges::any_of(control.revisions, has_template)) {
    return;
  }
  const Endpoint endpoint = control.endpoint;
  for (const auto& [id, revision] : control.revisions) {
    forget_revision(state, id);
  }
  state.unsatisfiable.erase(endpoint.id);
  state.endpoint_names.erase({endpoint.tenant, endpoint.name});
  state.endpoints.erase(endpoint.id);
  step.effects.records.emplace_back(DeletedEndpoint{endpoint.tenant, endpoint.id});
  step.effects.routes[endpoint.id] = std::nullopt;
}

Result<Cooling> cool(Step step, TenantId tenant, const std::string& name, std::optional<Tier> asked) {
  EndpointControl& control = step.state.endpoints.at(TRY(step.state.id_of(tenant, name)));
  const Revision* serving = control.revision_in(RevisionState::Serving);
  if (serving == nullptr) {
    return fail(ErrorCode::Conflict, "{} has no revision that has started; `stoker endpoint get {}` says why",
                name, name);
  }
  const Result<> can_park = check_can_park(step.state, control, step.now);
  const Tier below_parked = serving->spec.workload.python ? Tier::Fork : Tier::Fresh;
  const Tier to = asked.value_or(can_park ? Tier::Parked : below_parked);
  TRY(check_can_cool(*serving, to));
  if (to == Tier::Parked && !can_park) {
    return Failure(can_park.error());
  }

  Cooling cooling{control.endpoint.id, serving->id, to, step.now};
  for (auto& [id, replica] : control.replicas) {
    if (control.revisions.at(replica.revision).state == RevisionState::Starting) {
      continue;
    }
    if (to == Tier::Parked) {
      put_aside(step, control, replica);
    } else {
      wind_down(step, replica);
    }
    cooling.replicas.push_back(id);
  }
  if (to == Tier::Fresh) {
    drop_templates(step, {serving->id});
  }
  return cooling;
}

Result<bool> has_cooled(const State& state, const Cooling& cooling) {
  const auto found = state.endpoints.find(cooling.endpoint);
  if (found == state.endpoints.end()) {
    return fail(ErrorCode::NotFound, "the endpoint was deleted while it cooled");
  }
  const EndpointControl& control = found->second;
  if (cooling.to == Tier::Parked) {
    return has_parked(control, cooling);
  }
  if (std::ranges::any_of(cooling.replicas, [&](ReplicaId id) { return control.replicas.contains(id); })) {
    return false;
  }
  const auto templates = state.templates.find(cooling.revision);
  if (!control.replicas.empty() || templates == state.templates.end()) {
    return true;
  }
  if (cooling.to == Tier::Fresh) {
    return false;
  }
  for (const auto& [node, status] : templates->second) {
    if (status.state == TemplateState::Unusable) {
      return fail(ErrorCode::Conflict,
                  "{} is at zero, but its next start will be fresh, since it cannot fork: {}",
                  control.endpoint.name, status.note);
    }
    if (!status.settled) {
      return false;
    }
  }
  return true;
}

}  // namespace stoker::control
