#include "core/control/revisions.h"

#include <algorithm>

#include "core/control/replicas.h"

namespace stoker::control {
namespace {

void move_to(Step step, Revision& revision, RevisionState state) {
  revision.state = state;
  step.effects.records.emplace_back(revision);
  step.state.changed.insert(revision.endpoint);
}

void close(Step step, EndpointControl& control, RevisionId id, RevisionState final_state) {
  move_to(step, control.revisions.at(id), final_state);
  for (auto& [replica_id, replica] : control.replicas) {
    if (replica.revision == id) {
      wind_down(step, replica);
    }
  }
  drop_templates(step, {.revision = id, .for_good = true});
}

}  // namespace

const Revision& add_revision(Step step, EndpointControl& control, EndpointSpec spec) {
  const int number = control.revisions.empty() ? 1 : control.latest_revision().number + 1;
  if (const Revision* starting = control.revision_in(RevisionState::Starting)) {
    abandon(step, control, starting->id,
            fmt::format("revision {} was deployed before this one had started", number));
  }
  const auto id = step.state.ids.next<RevisionId>();
  Revision& revision = control.revisions[id];
  revision = {id, control.endpoint.tenant, control.endpoint.id, number, std::move(spec), step.now};
  step.state.revision_owners.emplace(id, revision.endpoint);
  move_to(step, revision, RevisionState::Starting);
  return revision;
}

void promote(Step step, EndpointControl& control, RevisionId id) {
  if (const Revision* serving = control.revision_in(RevisionState::Serving)) {
    retire(step, control, serving->id);
  }
  control.health = {};
  control.park = {};
  control.last_without_room.clear();
  control.last_gpu_use.reset();
  move_to(step, control.revisions.at(id), RevisionState::Serving);
}

void abandon(Step step, EndpointControl& control, RevisionId id, std::string reason) {
  control.revisions.at(id).failure = std::move(reason);
  close(step, control, id, RevisionState::Failed);
}

void retire(Step step, EndpointControl& control, RevisionId id) {
  close(step, control, id, RevisionState::Retired);
}

void drop_templates(Step step, const DropTemplate& drop) {
  for (const NodeId node : step.state.revision_nodes[drop.revision]) {
    step.effects.commands.emplace_back(node, drop);
  }
}

void forget_old_revisions(State& state, EndpointControl& control) {
  const RevisionId latest = control.latest_revision().id;
  std::erase_if(control.revisions, [&](const auto& entry) {
    const Revision& revision = entry.second;
    const bool needed = revision.id == latest || revision.state <= RevisionState::Serving ||
                        state.templates.contains(revision.id) ||
                        std::ranges::any_of(control.replicas, [&](const auto& replica) {
                          return replica.second.revision == revision.id;
                        });
    if (!needed) {
      forget_revision(state, revision.id);
    }
    return !needed;
  });
}

void forget_revision(State& state, RevisionId id) {
  state.revision_owners.erase(id);
  state.revision_nodes.erase(id);
}

}  // namespace stoker::control
