#include "roles/server/node_views.h"

#include <algorithm>

#include "roles/server/views.h"

namespace stoker::api {
namespace {

void add_parked(const control::State& state, NodeId node, NodeView& view) {
  for (const ReplicaId id : state.contents.at(node).replicas) {
    const auto owner = state.replica_owners.find(id);
    if (owner == state.replica_owners.end()) {
      continue;
    }
    const Replica& replica = state.endpoints.at(owner->second).replicas.at(id);
    if (replica.state == ReplicaState::Parked) {
      view.parked_replicas += 1;
      view.parked_memory += replica.allocation.memory_reserved;
    }
  }
}

}  // namespace

std::vector<NodeView> node_views(const control::State& state) {
  std::vector<NodeView> views;
  for (const auto& [id, ledger] : state.cluster) {
    const Node& node = ledger.node();
    NodeView& view = views.emplace_back(view_of(ledger));
    view.pool = node.pool;
    view.labels = node.labels;
    view.address = node.address;
    view.rdma = node.rdma;
    add_parked(state, id, view);
  }
  std::ranges::sort(views, {}, &NodeView::name);
  return views;
}

int count_gpus(std::span<const NodeView> nodes, std::optional<std::string_view> family) {
  int count = 0;
  for (const NodeView& node : nodes) {
    for (const GpuView& view : node.gpus) {
      count += !family || model_matches(*family, view.gpu.model) ? 1 : 0;
    }
  }
  return count;
}

}  // namespace stoker::api
