#include "core/control/settle.h"

#include <algorithm>

#include "base/unit_text.h"
#include "core/control/applier.h"
#include "core/control/endpoints.h"
#include "core/control/replicas.h"
#include "core/control/revisions.h"
#include "core/control/routes.h"

namespace stoker::control {
namespace {

void review_by(EndpointControl& control, Time time) {
  control.review_at = std::min(control.review_at.value_or(time), time);
}

scale::Usage usage_of(const EndpointControl& control, RevisionId revision) {
  scale::Usage usage{.queued = control.load.queued};
  for (const auto& [id, replica] : control.replicas) {
    if (replica.revision != revision || !takes_or_will_take_calls(replica)) {
      continue;
    }
    ++usage.replicas;
    if (const TargetLoad* load = control.load_of(id)) {
      usage.in_flight += load->in_flight;
      if (load->in_flight == 0) {
        usage.idle.push_back({id, load->idle_since});
      }
    }
  }
  return usage;
}

// Each of these two returns how many more replicas the revision wants.
int scale_serving(Step step, EndpointControl& control, const Revision& serving) {
  const scale::Decision decision = scale::decide(serving.spec.scale, serving.spec.calls.concurrency,
                                                 usage_of(control, serving.id), step.now);
  for (const ReplicaId id : decision.stop) {
    wind_down(step, control.replicas.at(id));
  }
  control.spare = decision.spare;
  control.review_at = decision.review_at;
  if (control.health.backing_off(step.now)) {
    review_by(control, control.health.retry_at());
    return 0;
  }
  return decision.start;
}

int prove_starting(Step step, EndpointControl& control, const Revision& starting, const Want& so_far) {
  if (usage_of(control, starting.id).replicas > 0) {
    return 0;
  }
  const Duration patience = starting.spec.calls.queue_timeout;
  if (step.now >= so_far.since + patience) {
    abandon(step, control, starting.id,
            fmt::format("no room for a replica within {}: it {}. Free some, and deploy again",
                        to_text(patience), so_far.reason));
    return 0;
  }
  review_by(control, so_far.since + patience);
  return 1;
}

void review(Step step, EndpointControl& control) {
  State& state = step.state;
  const EndpointId id = control.endpoint.id;
  if (control.review_at) {
    state.reviews.erase({*control.review_at, id});
  }
  control.review_at.reset();
  control.spare.clear();

  std::map<RevisionId, Want> wants;
  for (const RevisionState role : {RevisionState::Serving, RevisionState::Starting}) {
    const Revision* revision = control.revision_in(role);
    if (revision == nullptr || state.closing) {
      continue;
    }
    Want want = control.wants.try_emplace(revision->id, Want{.since = step.now}).first->second;
    want.count = role == RevisionState::Serving ? scale_serving(step, control, *revision)
                                                : prove_starting(step, control, *revision, want);
    if (want.count > 0) {
      wants.emplace(revision->id, want);
    }
  }
  control.wants = std::move(wants);

  if (control.review_at) {
    state.reviews.emplace(*control.review_at, id);
  }
  if (!control.wants.empty()) {
    state.wanting.insert(id);
  }
}

std::vector<sched::Demand> demands_of(const State& state) {
  // A revision's first replica goes before anyone's further ones, and then the longest wait.
  std::multimap<std::pair<bool, Time>, sched::Demand> in_order;
  for (const EndpointId id : state.wanting) {
    const EndpointControl& control = state.endpoints.at(id);
    for (const auto& [revision, want] : control.wants) {
      sched::Demand demand{revision, control.endpoint.tenant,
                           control.revisions.at(revision).spec.workload.resources};
      if (const auto held = state.templates.find(revision); held != state.templates.end()) {
        for (const auto& [node, status] : held->second) {
          demand.nodes_with_template.insert(node);
        }
      }
      const int first = usage_of(control, revision).replicas == 0 ? 1 : 0;
      // A revision that gave way to its successor must not take the room back.
      const Revision* successor = control.revision_in(RevisionState::Starting);
      const bool gives_way =
          successor != nullptr && successor->id != revision && control.wants.contains(successor->id);
      const Time since =
          gives_way ? std::max(want.since, control.wants.at(successor->id).since + 1us) : want.since;
      if (first == 1) {
        in_order.emplace(std::pair(false, since), demand);
      }
      if (want.count > first) {
        demand.count = want.count - first;
        in_order.emplace(std::pair(true, since), demand);
      }
    }
  }
  std::vector<sched::Demand> demands;
  for (auto& [order, demand] : in_order) {
    demands.push_back(std::move(demand));
  }
  return demands;
}

sched::Question question_of(const State& state) {
  sched::Question question{.demands = demands_of(state)};
  std::multimap<Time, sched::Holder> yielding;
  for (const auto& [endpoint, control] : state.endpoints) {
    const Revision* successor = control.revision_in(RevisionState::Starting);
    for (const auto& [id, replica] : control.replicas) {
      sched::Holder holder{id, replica.tenant, replica.node, replica.allocation};
      const auto spare = std::ranges::find(control.spare, id, &scale::IdleReplica::replica);
      if (!takes_or_will_take_calls(replica)) {
        question.leaving.push_back(std::move(holder));
      } else if (spare != control.spare.end()) {
        yielding.emplace(spare->since, std::move(holder));
      } else if (successor != nullptr && replica.revision != successor->id) {
        // As a last resort, so that a deploy ends even when no GPU is spare.
        holder.yields_only_to = successor->id;
        yielding.emplace(Time::max(), std::move(holder));
      }
    }
  }
  for (auto& [idle_since, holder] : yielding) {
    question.yielding.push_back(std::move(holder));
  }
  return question;
}

void publish(Step step, EndpointControl& control) {
  forget_old_revisions(step.state, control);
  Route route = route_of(step.state, control, step.now);
  if (route != control.route) {
    control.route = route;
    step.effects.routes[route.endpoint] = std::move(route);
  }
  if (control.endpoint.deleting) {
    finish_deleting(step, control);
  }
}

}  // namespace

std::optional<Time> settle(Step step) {
  State& state = step.state;
  for (auto due = state.reviews.begin(); due != state.reviews.end() && due->first <= step.now; ++due) {
    state.changed.insert(due->second);
  }
  for (const EndpointId id : std::set(state.changed)) {
    review(step, state.endpoints.at(id));
  }

  const auto is_content = [&](EndpointId id) { return state.endpoints.at(id).wants.empty(); };
  std::erase_if(state.wanting, is_content);
  if (!state.wanting.empty() && !state.changed.empty()) {
    CHECK(apply(step, sched::make_plan(state.cluster, question_of(state))) == 0);
    std::erase_if(state.wanting, is_content);
  }

  for (const EndpointId id : std::exchange(state.changed, {})) {
    step.effects.changed.insert(as_owner(id));
    publish(step, state.endpoints.at(id));
  }
  return state.reviews.empty() ? std::nullopt : std::optional(state.reviews.begin()->first);
}

}  // namespace stoker::control
