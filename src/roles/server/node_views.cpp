#include "roles/server/node_views.h"

#include <algorithm>

#include "roles/server/views.h"

namespace stoker::api {

std::vector<NodeView> node_views(const control::State& state) {
  std::vector<NodeView> views;
  for (const auto& [id, ledger] : state.cluster) {
    const Node& node = ledger.node();
    NodeView& view = views.emplace_back(view_of(ledger));
    view.pool = node.pool;
    view.labels = node.labels;
    view.address = node.address;
    view.rdma = node.rdma;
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
