#include "core/control/claims.h"

#include <algorithm>

#include "base/unit_text.h"
#include "core/control/locality.h"
#include "core/control/parking.h"
#include "core/control/replicas.h"

namespace stoker::control {
namespace {

// Of a revision's replica that has `position` others before it.
sched::Rank rank_at(const EndpointSpec& spec, int position) {
  return {.priority = spec.scheduling.priority,
          .extra = position > 0,
          .preemptible = spec.scheduling.preemptible && position >= spec.scale.min_replicas};
}

sched::Work work_of(TenantId tenant, const EndpointSpec& spec) {
  return {.tenant = tenant,
          .name = spec.name,
          .request = spec.workload.resources,
          .where = spec.scheduling.where};
}

sched::Work work_of(const EndpointControl& control, const Revision& revision, ReplicaId id, Time submitted) {
  sched::Work work = work_of(revision.tenant, revision.spec);
  work.id = as_work(id);
  work.rank = control.claims.at(id).rank;
  work.submitted = submitted;
  work.data = data_keys(revision.tenant, revision.spec.workload);
  if (revision.spec.workload.python) {
    work.data.push_back(template_key(revision.id));
  }
  work.kin = revision.spec.scale.park ? sched::WorkId{revision.id.value} : sched::WorkId{};
  work.replaces = revision.state == RevisionState::Starting && control.revisions.size() > 1;
  return work;
}

MilliGpu overall_quota(const TenantPolicy& policy) {
  MilliGpu by_model;
  for (const auto& [model, quota] : policy.model_quotas) {
    by_model += quota;
  }
  return std::max(policy.quota, by_model);
}

// The least that one replica could count as against a quota, or nothing if no known GPU suits it.
std::optional<MilliGpu> least_amount(const State& state, const GpuRequest& request) {
  std::optional<MilliGpu> least;
  for (const auto& [model, gpu] : state.gpu_models) {
    if (const std::optional<GpuGrant> grant = grant_on(gpu, request)) {
      const MilliGpu amount = quota_amount(gpu, *grant) * request.count;
      least = std::min(least.value_or(amount), amount);
    }
  }
  return least;
}

// The most of `overall` that `by_model` leaves for the models that suit the request.
MilliGpu most_for(const State& state, const GpuRequest& request, MilliGpu overall,
                  const std::map<std::string, MilliGpu>& by_model) {
  MilliGpu sum;
  for (const auto& [model, gpu] : state.gpu_models) {
    MilliGpu most = grant_on(gpu, request) ? overall : MilliGpu{};
    for (const auto& [named, amount] : by_model) {
      most = model_matches(named, model) ? std::min(most, amount) : most;
    }
    sum = std::min(sum + most, overall);
  }
  return sum;
}

// Whether work that is running could be within the quota, and so may stop being preemptible.
bool within_quota(const Step& step, const Revision& revision) {
  const State& state = step.state;
  return state.tenants.size() == 1 || revision.spec.workload.resources.gpu.count == 0 ||
         state.scheduler.standing(revision.tenant, step.now).allocated <=
             overall_quota(state.tenants.at(revision.tenant).policy);
}

void update(State& state, EndpointControl& control, ReplicaId id, const Claim& fresh) {
  Claim& told = control.claims.at(id);
  if (told.rank != fresh.rank) {
    state.scheduler.set_rank(as_work(id), fresh.rank);
  }
  if (told.idle_since != fresh.idle_since) {
    state.scheduler.set_idle(as_work(id), fresh.idle_since);
  }
  told = fresh;
}

// Spare replicas come last, so that min_replicas protects those that are needed. Returns how many it ranked.
int rank_placed(Step step, EndpointControl& control, const Revision& revision) {
  std::vector<std::pair<ReplicaId, std::optional<Time>>> placed;
  int protected_before = 0;
  for (const Replica* replica : control.replicas_oldest_first()) {
    if (replica->revision == revision.id && takes_or_will_take_calls(*replica)) {
      const auto spare = std::ranges::find(control.spare, replica->id, &scale::IdleReplica::replica);
      placed.emplace_back(replica->id,
                          spare == control.spare.end() ? std::nullopt : std::optional(spare->since));
      protected_before += control.claims.at(replica->id).rank.preemptible ? 0 : 1;
    }
  }
  int position = 0;
  for (const bool spare : {false, true}) {
    for (const auto& [id, idle_since] : placed) {
      if (idle_since.has_value() != spare) {
        continue;
      }
      sched::Rank rank = rank_at(revision.spec, position);
      // One that started on borrowed GPUs must not come to keep them.
      if (!rank.preemptible && position >= protected_before && !within_quota(step, revision)) {
        rank.preemptible = true;
      }
      update(step.state, control, id, {rank, idle_since});
      ++position;
    }
  }
  return position;
}

std::vector<ReplicaId> wanted_of(const EndpointControl& control, RevisionId revision) {
  const auto want = control.wants.find(revision);
  return want == control.wants.end() ? std::vector<ReplicaId>() : want->second.replicas;
}

void want_another(Step step, EndpointControl& control, const Revision& revision, sched::Rank rank) {
  const auto id = step.state.ids.next<ReplicaId>();
  control.wants.try_emplace(revision.id, Want{.since = step.now}).first->second.replicas.push_back(id);
  control.claims.emplace(id, Claim{rank});
  step.state.wanted_replicas.emplace(id, revision.id);
  step.state.scheduler.submit(work_of(control, revision, id, step.now));
}

}  // namespace

Result<> check_fits_a_node(const State& state, TenantId tenant, const EndpointSpec& spec) {
  return state.scheduler.check(work_of(tenant, spec));
}

Result<> check_fits_the_quota(const State& state, TenantId tenant, const EndpointSpec& spec) {
  const GpuRequest& request = spec.workload.resources.gpu;
  const std::optional<MilliGpu> each = least_amount(state, request);
  if (request.count == 0 || !each) {
    return {};
  }
  const Tenant& owner = state.tenants.at(tenant);
  const TenantPolicy& policy = owner.policy;
  const MilliGpu needed = *each * std::max(spec.scale.min_replicas, 1);
  const MilliGpu limit = most_for(state, request, policy.limit.value_or(needed), policy.model_limits);
  if (needed > limit) {
    return fail(
        ErrorCode::Unsatisfiable,
        "it needs {} in GPUs, and tenant {} has a limit of {} for those that suit it; ask for less, or "
        "have an administrator raise it with `stoker tenant set {}`",
        to_text(needed), owner.name, to_text(limit), owner.name);
  }
  const MilliGpu quota = most_for(state, request, overall_quota(policy), policy.model_quotas);
  if (!rank_at(spec, 0).preemptible && state.tenants.size() > 1 && needed > quota) {
    return fail(ErrorCode::Unsatisfiable,
                "with {} it cannot be evicted, so it starts only within a quota. It needs {} in GPUs, and "
                "tenant {} has a quota of {} for those that suit it; do without that setting, or have an "
                "administrator run `stoker tenant set {} --quota {}`",
                spec.scale.min_replicas > 0 ? "min_replicas" : "preemptible: false", to_text(needed),
                owner.name, to_text(quota), owner.name, to_text(needed));
  }
  return {};
}

void claim(Step step, EndpointControl& control, const Revision& revision, int count) {
  const int placed = rank_placed(step, control, revision);
  const std::vector<ReplicaId> wanted = wanted_of(control, revision.id);
  for (int i = 0; i < std::max(count, static_cast<int>(wanted.size())); ++i) {
    if (i >= std::ssize(wanted)) {
      want_another(step, control, revision, rank_at(revision.spec, placed + i));
    } else if (i < count) {
      update(step.state, control, wanted[i], {rank_at(revision.spec, placed + i)});
    } else {
      stop_wanting(step.state, control, wanted[i]);
      control.claims.erase(wanted[i]);
      step.state.scheduler.remove(as_work(wanted[i]));
    }
  }
}

void stop_wanting(State& state, EndpointControl& control, ReplicaId wanted) {
  const auto want = control.wants.find(state.wanted_replicas.at(wanted));
  state.wanted_replicas.erase(wanted);
  std::erase(want->second.replicas, wanted);
  if (want->second.replicas.empty()) {
    control.wants.erase(want);
  }
}

void adopt_replicas(State& state, EndpointControl& control) {
  std::map<RevisionId, int> positions;
  for (const Replica* replica : control.replicas_oldest_first()) {
    const Revision& revision = control.revisions.at(replica->revision);
    control.claims.emplace(replica->id, Claim{rank_at(revision.spec, positions[revision.id])});
    const sched::Placement placement{replica->node, replica->allocation};
    state.scheduler.adopt(work_of(control, revision, replica->id, replica->created), {&placement, 1},
                          replica->created);
    if (takes_or_will_take_calls(*replica)) {
      ++positions[revision.id];
    } else if (replica->state == ReplicaState::Parked) {
      offer_parked(state, *replica);
    } else {
      state.scheduler.leaving(as_work(replica->id));
    }
  }
}

std::string reason_of(const State& state, const Want& want, Time now) {
  return state.scheduler.reason(as_work(want.replicas.front()), now);
}

}  // namespace stoker::control
