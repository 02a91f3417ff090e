#include "core/control/tiers.h"

#include <algorithm>

#include "core/control/parking.h"

namespace stoker::control {
namespace {

// What it would be to the next call. Fresh if it would be of no use.
Tier tier_of(const State& state, const EndpointControl& control, const Replica& replica) {
  if (!state.connected(replica.node)) {
    return Tier::Fresh;
  }
  if (replica.state == ReplicaState::Ready) {
    return Tier::Warm;
  }
  if (replica.state != ReplicaState::Parking && replica.state != ReplicaState::Parked) {
    return control.to_park.contains(replica.id) ? Tier::Parked : Tier::Fresh;
  }
  const auto is_sound = [&](const std::string& gpu) { return !state.quarantines.contains(gpu); };
  const bool can_resume =
      replica.parking->awake.gpus.empty() || std::ranges::any_of(gpus_to_resume_on(state, replica), is_sound);
  return can_resume ? Tier::Parked : Tier::Fresh;
}

std::vector<const Template*> templates_of(const State& state, RevisionId revision) {
  std::vector<const Template*> templates;
  if (const auto held = state.templates.find(revision); held != state.templates.end()) {
    for (const auto& [node, status] : held->second) {
      templates.push_back(&status);
    }
  }
  return templates;
}

// It goes by the nodes on which the revision has run.
std::string why_no_node_can_park(const State& state, const Revision& revision) {
  const auto nodes = state.revision_nodes.find(revision.id);
  std::string reason;
  for (const NodeId node : nodes == state.revision_nodes.end() ? std::set<NodeId>() : nodes->second) {
    reason = why_node_cannot_park(state.cluster.at(node).node(), revision.spec.workload.resources.gpu);
    if (reason.empty()) {
      break;
    }
  }
  return reason;
}

TierStanding fork_standing(const State& state, const Revision& revision) {
  if (!revision.spec.workload.python) {
    return {Tier::Fork, false, "only Python functions and classes fork, and this is an HTTP server"};
  }
  const std::vector<const Template*> templates = templates_of(state, revision.id);
  const auto is_unusable = [](const Template* status) { return status->state == TemplateState::Unusable; };
  const bool usable = templates.empty() || !std::ranges::all_of(templates, is_unusable);
  return {Tier::Fork, usable, templates.empty() ? "" : templates.front()->note};
}

}  // namespace

std::string why_it_cannot_park(const State& state, const EndpointControl& control, Time now) {
  const Revision& revision = control.current_revision();
  for (const std::string& reason : {why_spec_cannot_park(revision.spec),
                                    why_no_node_can_park(state, revision), control.park.objection(now)}) {
    if (!reason.empty()) {
      return reason;
    }
  }
  return {};
}

std::vector<TierStanding> tiers_of(const State& state, const EndpointControl& control, Time now) {
  const std::string objection = why_it_cannot_park(state, control, now);
  const std::string caveat =
      control.last_without_room.empty() ? "" : fmt::format("last time, {}", control.last_without_room);
  return {{Tier::Warm, true},
          {Tier::Parked, objection.empty(), objection.empty() ? caveat : objection},
          fork_standing(state, control.current_revision()),
          {Tier::Fresh, true}};
}

Tier next_tier(const State& state, const EndpointControl& control) {
  const auto is_ready = [](const Template* status) { return status->state == TemplateState::Ready; };
  Tier next = std::ranges::any_of(templates_of(state, control.current_revision().id), is_ready) ? Tier::Fork
                                                                                                : Tier::Fresh;
  for (const auto& [id, replica] : control.replicas) {
    next = std::min(next, tier_of(state, control, replica));
  }
  return next;
}

}  // namespace stoker::control
