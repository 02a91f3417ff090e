#include "roles/server/node_views.h"

#include <algorithm>

#include "roles/server/views.h"

namespace stoker::api {
namespace {

using Holders = std::map<std::pair<std::string, std::string>, std::vector<std::string>>;  // by node and UUID

Holders holders_of_gpus(const control::State& state) {
  Holders holders;
  const auto add = [&](TenantId tenant, const std::string& name, const auto& placed) {
    for (const GpuGrant& grant : placed.allocation.gpus) {
      holders[{state.cluster.at(placed.node).node().name, grant.uuid}].push_back(
          fmt::format("{}/{}", state.tenants.at(tenant).name, name));
    }
  };
  for (const auto& [id, control] : state.endpoints) {
    for (const auto& [replica_id, replica] : control.replicas) {
      add(replica.tenant, control.endpoint.name, replica);
    }
  }
  for (const auto& [id, place] : state.workers) {
    const control::JobControl& control = state.jobs.at(place.job);
    add(control.job.tenant, control.job.spec->name,
        control.run->workers.at(static_cast<std::size_t>(place.rank)));
  }
  return holders;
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
  }
  std::ranges::sort(views, {}, &NodeView::name);
  return views;
}

std::vector<GpuListing> gpu_listings(const control::State& state) {
  Holders holders = holders_of_gpus(state);
  std::vector<GpuListing> gpus;
  for (const NodeView& node : node_views(state)) {
    for (const GpuView& view : node.gpus) {
      const Gpu& gpu = view.gpu;
      std::vector<std::string>& names = holders[{node.name, gpu.uuid}];
      std::ranges::sort(names);
      gpus.push_back({gpu.uuid, node.name, gpu.index, gpu.model, gpu.simulated, gpu.memory,
                      view.memory_allocated, view.compute_allocated, std::move(names)});
    }
  }
  return gpus;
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
