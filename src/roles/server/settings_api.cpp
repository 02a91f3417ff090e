#include <algorithm>

#include "base/text.h"
#include "core/control/tenants.h"
#include "core/model/name.h"
#include "platform/store/account_store.h"
#include "roles/server/api.h"
#include "roles/server/node_views.h"

namespace stoker::api {
namespace {

constexpr std::size_t kMaxTableRows = 1000;  // of pools, and of GPU models

const SchedulerSettings& settings_of(const Exchange& exchange) {
  return exchange.services.control.state().settings;
}

Result<> save(const Exchange& exchange, const SchedulerSettings& settings) {
  if (std::max(settings.pools.size(), settings.gpu_models.size()) > kMaxTableRows) {
    return fail(ErrorCode::Conflict, "the limit is {} pools and as many GPU models; change one that exists",
                kMaxTableRows);
  }
  TRY(store::save_settings(exchange.services.database, settings));
  exchange.services.control.observe([&](control::Step step) { control::set_settings(step, settings); });
  return {};
}

Result<> get_scheduler(Exchange& exchange) {
  exchange.responder.send({200, write_view(settings_of(exchange))});
  return {};
}

Result<> change_scheduler(Exchange& exchange) {
  TRY(save(exchange, TRY(changed(settings_of(exchange), exchange.request.body))));
  return get_scheduler(exchange);
}

// Those that have settings or nodes.
std::map<std::string, PoolView> pool_views(const control::State& state) {
  std::map<std::string, PoolView> views;
  for (const auto& [name, pool] : state.settings.pools) {
    views[name] = {name, pool};
  }
  for (const NodeView& node : node_views(state)) {
    PoolView& view = views.try_emplace(node.pool, PoolView{node.pool}).first->second;
    view.nodes += 1;
    view.gpus += static_cast<int>(node.gpus.size());
  }
  return views;
}

Result<> list_pools(Exchange& exchange) {
  std::vector<PoolView> views;
  for (const auto& [name, view] : pool_views(exchange.services.control.state())) {
    views.push_back(view);
  }
  exchange.responder.send({200, write_views(views)});
  return {};
}

Result<> change_pool(Exchange& exchange) {
  const std::string& name = exchange.arguments[0];
  TRY(check_name(name));
  SchedulerSettings settings = settings_of(exchange);
  Pool& pool = settings.pools[name];
  pool = TRY(changed(pool, exchange.request.body));
  TRY(save(exchange, settings));
  PoolView view = pool_views(exchange.services.control.state()).at(name);
  if (view.nodes == 0) {
    view.warnings.push_back(fmt::format(
        "no node is in the pool {0}, so this waits for one that joins with --pool {0}; if the name is a "
        "mistake, `stoker node list` shows each node's pool",
        name));
  }
  exchange.responder.send({200, write_view(view)});
  return {};
}

Result<> list_gpu_models(Exchange& exchange) {
  const std::vector<NodeView> nodes = node_views(exchange.services.control.state());
  std::vector<GpuModelView> views;
  for (const auto& [name, model] : settings_of(exchange).gpu_models) {
    views.push_back({name, model, count_gpus(nodes, name)});
  }
  exchange.responder.send({200, write_views(views)});
  return {};
}

// The row that `typed` means. A family stands for its only row, since a second row for the same GPUs would
// never be used.
Result<std::string> row_for(const std::map<std::string, GpuModel>& table, const std::string& typed) {
  std::vector<std::string> members;
  for (const auto& [name, model] : table) {
    if (to_lower(name) == to_lower(typed)) {
      return name;
    }
    if (model_matches(typed, name)) {
      members.push_back(name);
    }
  }
  if (members.size() > 1) {
    return fail(ErrorCode::InvalidInput, "{} has several rows; set each of {}", typed,
                fmt::join(members, ", "));
  }
  return members.empty() ? typed : members.front();
}

Result<> change_gpu_model(Exchange& exchange) {
  TRY(check_gpu_model_name(exchange.arguments[0]));
  SchedulerSettings settings = settings_of(exchange);
  const std::string name = TRY(row_for(settings.gpu_models, exchange.arguments[0]));
  // Zero is never valid, so it marks what a new row was not given.
  GpuModel& model = settings.gpu_models.try_emplace(name, GpuModel{0, 0}).first->second;
  model = TRY(changed(model, exchange.request.body));
  if (model.price == 0 || model.speed == 0) {
    return fail(ErrorCode::InvalidInput, "{}: {} is new to the table, so give both its price and its speed",
                model.price == 0 ? "price" : "speed", name);
  }
  TRY(save(exchange, settings));
  const int gpus = count_gpus(node_views(exchange.services.control.state()), name);
  exchange.responder.send({200, write_view(GpuModelView{name, model, gpus})});
  return {};
}

}  // namespace

std::vector<Rule> settings_routes() {
  return {
      {"GET", "/v1/scheduler", Access::Administrator, get_scheduler},
      {"PATCH", "/v1/scheduler", Access::Administrator, change_scheduler},
      {"GET", "/v1/pools", Access::Administrator, list_pools},
      {"PATCH", "/v1/pools/{name}", Access::Administrator, change_pool},
      {"GET", "/v1/gpu-models", Access::Administrator, list_gpu_models},
      {"PATCH", "/v1/gpu-models/{model}", Access::Administrator, change_gpu_model},
  };
}

}  // namespace stoker::api
