#include "roles/server/views.h"

#include <algorithm>
#include <set>

#include "base/unit_text.h"
#include "core/control/claims.h"
#include "core/control/routes.h"
#include "core/control/tiers.h"

namespace stoker::api {
namespace {

bool has_replica_in(const control::EndpointControl& control, ReplicaState state) {
  return std::ranges::any_of(control.replicas,
                             [&](const auto& entry) { return entry.second.state == state; });
}

bool is_resuming(const Replica& replica) {
  return replica.state == ReplicaState::Starting && replica.parking;
}

// Empty unless it is one of the three.
std::string_view parking_word(const Replica& replica) {
  if (is_resuming(replica)) {
    return "resuming";
  }
  if (replica.state == ReplicaState::Parking) {
    return "parking";
  }
  return replica.state == ReplicaState::Parked ? "parked" : "";
}

}  // namespace

std::string describe_gpus(const Node& node, const Allocation& allocation) {
  std::vector<std::string> parts;
  for (const GpuGrant& grant : allocation.gpus) {
    const auto gpu = std::ranges::find(node.gpus, grant.uuid, &Gpu::uuid);
    const bool known = gpu != node.gpus.end();
    const std::string part = grant.slice ? "slice " + grant.slice->profile : to_rough_text(grant.memory);
    parts.push_back(fmt::format("{}{} #{}{}", grant.whole ? "" : part + " of ", known ? gpu->model : "GPU",
                                grant.index, known && gpu->simulated ? " (simulated)" : ""));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::pair<EndpointState, std::string> condition_of(const control::State& state,
                                                   const control::EndpointControl& control, Time now) {
  const Revision& latest = control.latest_revision();
  const bool has_served = control.revision_in(RevisionState::Serving) != nullptr;
  if (control.endpoint.deleting) {
    return {EndpointState::Deleting, "its last replicas are stopping"};
  }
  if (const std::optional<Refusal> refusal =
          control.health.failing() ? control.health.refusal() : control::refusal_of(state, control, now)) {
    return {has_served ? EndpointState::Failing : EndpointState::Failed, refusal->message};
  }
  std::string reason;
  if (!control.wants.empty()) {
    reason = control::reason_of(state, control.wants.begin()->second, now);
  } else if (latest.state == RevisionState::Failed) {
    reason = fmt::format("revision {} failed to start: {}", latest.number, latest.failure);
  }
  if (has_replica_in(control, ReplicaState::Ready)) {
    return {EndpointState::Ready, reason};
  }
  if (has_replica_in(control, ReplicaState::Starting)) {
    return {EndpointState::Starting, reason};
  }
  return {control.wants.empty() ? EndpointState::Idle : EndpointState::Waiting, reason};
}

std::string describe_parking(const control::State& state, const control::EndpointControl& control) {
  constexpr std::size_t kMaxNodesNamed = 5;
  std::map<std::string_view, std::multiset<std::string>> nodes_by_word;
  for (const auto& [id, replica] : control.replicas) {
    if (const std::string_view word = parking_word(replica); !word.empty()) {
      const std::string& name = state.cluster.at(replica.node).node().name;
      nodes_by_word[word].insert(state.connected(replica.node) ? name : name + " (not connected)");
    }
  }
  std::vector<std::string> parts;
  for (const auto& [word, nodes] : nodes_by_word) {
    const std::set<std::string> names(nodes.begin(), nodes.end());
    const std::string where = names.size() > kMaxNodesNamed ? fmt::format("{} nodes", names.size())
                                                            : fmt::format("{}", fmt::join(names, ", "));
    parts.push_back(fmt::format("{} {} {} on {}", nodes.size(),
                                nodes.size() == 1 ? "replica is" : "replicas are", word, where));
  }
  return fmt::format("{}", fmt::join(parts, ", and "));
}

std::string url_of(std::string_view gateway_url, std::string_view tenant, std::string_view endpoint) {
  return fmt::format("{}/{}/{}", gateway_url, tenant, endpoint);
}

NodeView view_of(const sched::NodeLedger& ledger) {
  const Node& node = ledger.node();
  NodeView view{node.name,   ledger.schedulable,      node.cpu, ledger.cpu_reserved(),
                node.memory, ledger.memory_reserved()};
  for (std::size_t i = 0; i < node.gpus.size(); ++i) {
    view.gpus.push_back({node.gpus[i], ledger.gpu_use()[i].memory, ledger.gpu_use()[i].compute,
                         std::ranges::count(ledger.quarantined, node.gpus[i].uuid) > 0});
  }
  view.quarantined_gpus = static_cast<int>(ledger.quarantined.size());
  return view;
}

ReplicaView view_of(const control::State& state, const Replica& replica, int revision_number) {
  const Node& node = state.cluster.at(replica.node).node();
  return {.id = replica.id,
          .revision = revision_number,
          .node = node.name,
          .state = replica.state,
          .pid = replica.pid,
          .created = replica.created,
          .allocation = replica.allocation,
          .gpus = describe_gpus(node, replica.allocation),
          .start = replica.start,
          .exit = replica.exit,
          .resuming = is_resuming(replica),
          .parked_memory = replica.state == ReplicaState::Parked
                               ? std::optional(replica.allocation.memory_reserved)
                               : std::nullopt};
}

RevisionView view_of(const control::State& state, const Revision& revision, Time now) {
  RevisionView view{revision.number, revision.state, revision.failure, revision.created};
  if (const auto control = state.endpoints.find(revision.endpoint); control != state.endpoints.end()) {
    if (const auto want = control->second.wants.find(revision.id); want != control->second.wants.end()) {
      view.reason = control::reason_of(state, want->second, now);
    }
  }
  return view;
}

EndpointView view_of(const control::State& state, const control::EndpointControl& control,
                     std::string_view gateway_url, Time now) {
  const Endpoint& endpoint = control.endpoint;
  const Revision& revision = control.current_revision();
  EndpointView view{.name = endpoint.name,
                    .url = url_of(gateway_url, state.tenants.at(endpoint.tenant).name, endpoint.name),
                    .tier = control::next_tier(state, control),
                    .revision = revision.number,
                    .queued = control.load.queued,
                    .in_flight = control.load.in_flight,
                    .created = endpoint.created,
                    .spec = revision.spec};
  std::tie(view.state, view.reason) = condition_of(state, control, now);

  if (const auto held = state.templates.find(revision.id); held != state.templates.end()) {
    for (const auto& [node, status] : held->second) {
      view.templates.push_back(
          {state.cluster.at(node).node().name, status.state, status.snapshot, status.memory, status.note});
    }
  }

  for (const auto& [id, replica] : control.replicas) {
    view.replicas.push_back(view_of(state, replica, control.revisions.at(replica.revision).number));
    const TargetLoad* load = control.load_of(id);
    view.replicas.back().in_flight = load != nullptr ? load->in_flight : 0;
  }
  std::ranges::sort(view.replicas, {},
                    [](const ReplicaView& replica) { return std::pair(replica.created, replica.id); });
  return view;
}

}  // namespace stoker::api
