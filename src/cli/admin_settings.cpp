#include "base/text.h"
#include "cli/admin_request.h"
#include "core/model/name.h"
#include "protocol/admin_api.h"

namespace stoker::cli {
namespace {

Result<> print_pools(std::string_view answer, bool json) {
  const std::vector<Column> columns{column("NAME", "name"),
                                    column("STRATEGY", "strategy"),
                                    column("MIX TENANTS", "mix_tenants"),
                                    column("CHANGE MIG MODE", "change_mig_mode"),
                                    column("NODES", "nodes"),
                                    column("GPUS", "gpus")};
  return print_rows(answer, json, columns);
}

Result<> print_models(std::string_view answer, bool json) {
  const std::vector<Column> columns{column("MODEL", "name"), column("PRICE", "price"),
                                    column("SPEED", "speed"), column("GPUS", "gpus")};
  return print_rows(answer, json, columns);
}

Result<> print_scheduler(std::string_view answer, bool json) {
  const std::vector<Column> columns{column("MIN RUN TIME", "min_run_time"), column("HALF-LIFE", "half_life"),
                                    column("TOPOLOGY LABELS", "topology_labels")};
  return print_rows(answer, json, columns);
}

doc::Value label_list(std::string_view written) {
  doc::Value labels = doc::list();
  for (const std::string_view label : split(written == "none" ? "" : written, ',')) {
    labels.items.push_back(doc::text(trim(label)));
  }
  return labels;
}

}  // namespace

Result<> run_pool_list(const NamedOptions& options) {
  return print_pools(TRY(ask_server("GET", "/v1/pools")), options.json);
}

Result<> run_pool_set(const PoolOptions& options) {
  TRY(check_name(options.name));
  doc::Value body = doc::mapping();
  add_field(body, "strategy", options.strategy);
  TRY(add_field(body, "mix_tenants", options.mix_tenants));
  TRY(add_field(body, "change_mig_mode", options.change_mig_mode));
  return print_pools(TRY(send_change("/v1/pools/" + options.name, body, "pool set")), options.json);
}

Result<> run_gpu_models(const NamedOptions& options) {
  return print_models(TRY(ask_server("GET", "/v1/gpu-models")), options.json);
}

Result<> run_gpu_set(const GpuModelOptions& options) {
  TRY(api::check_gpu_model_name(options.name));
  doc::Value body = doc::mapping();
  add_field(body, "price", options.price);
  add_field(body, "speed", options.speed);
  return print_models(TRY(send_change("/v1/gpu-models/" + options.name, body, "gpu set")), options.json);
}

Result<> run_scheduler_get(const NamedOptions& options) {
  return print_scheduler(TRY(ask_server("GET", "/v1/scheduler")), options.json);
}

Result<> run_scheduler_set(const SchedulerOptions& options) {
  doc::Value body = doc::mapping();
  add_field(body, "min_run_time", options.min_run_time);
  add_field(body, "half_life", options.half_life);
  if (options.topology_labels) {
    body.add("topology_labels", label_list(*options.topology_labels));
  }
  return print_scheduler(TRY(send_change("/v1/scheduler", body, "scheduler set")), options.json);
}

}  // namespace stoker::cli
