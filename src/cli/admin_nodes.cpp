#include <algorithm>

#include "base/unit_text.h"
#include "cli/admin_request.h"
#include "cli/console.h"
#include "cli/gpu_text.h"
#include "protocol/admin_api.h"
#include "protocol/api.h"

namespace stoker::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string joined(const std::vector<std::string>& parts) {
  return parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, ","));
}

std::string model_of(const Gpu& gpu) {
  return gpu.simulated ? gpu.model + " (simulated)" : gpu.model;
}

bool is_free(const api::GpuView& view) {
  return !view.quarantined && view.memory_allocated == Bytes{} && view.compute_allocated == MilliGpu{};
}

std::string models_of(const api::NodeView& node) {
  std::map<std::string, int> counts;
  for (const api::GpuView& view : node.gpus) {
    ++counts[model_of(view.gpu)];
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [model, count] : counts) {
    parts.push_back(fmt::format("{}x{}", count, model));
  }
  return joined(parts);
}

std::string labels_of(const api::NodeView& node) {
  std::vector<std::string> parts;
  parts.reserve(node.labels.size());
  for (const auto& [key, value] : node.labels) {
    parts.push_back(fmt::format("{}={}", key, value));
  }
  return joined(parts);
}

std::string state_of(const api::NodeView& node) {
  return node.connected ? "connected" : "disconnected";
}

std::string cpu_of(const api::NodeView& node) {
  return fmt::format("{} of {}", to_text(node.cpu_reserved), to_text(node.cpu));
}

std::string parked_of(const api::NodeView& node) {
  return node.parked_replicas == 0
             ? "none"
             : fmt::format("{}, in {}", node.parked_replicas, to_rough_text(node.parked_memory));
}

}  // namespace

Result<> run_node_list(const NamedOptions& options) {
  const std::string answer = TRY(ask_server("GET", "/v1/nodes"));
  const auto nodes = TRY(parse_answer<std::vector<api::NodeView>>(answer));
  if (options.json) {
    return print_json(answer);
  }
  if (nodes.empty()) {
    print_progress("There are no nodes. To add one, begin with: stoker node join-token");
    return {};
  }
  Rows rows{
      {"NAME", "STATE", "POOL", "GPUS", "FREE GPUS", "QUARANTINED", "CPU", "MEMORY", "PARKED", "LABELS"}};
  for (const api::NodeView& node : nodes) {
    rows.push_back({node.name, state_of(node), node.pool, models_of(node),
                    std::to_string(std::ranges::count_if(node.gpus, is_free)),
                    std::to_string(node.quarantined_gpus), cpu_of(node),
                    part_of(node.memory_reserved, node.memory), parked_of(node), labels_of(node)});
  }
  return print_result(table(rows));
}

Result<> run_node_get(const NamedOptions& options) {
  TRY(api::check_node_name(options.name));
  const std::string answer = TRY(ask_server("GET", "/v1/nodes/" + options.name));
  const auto node = TRY(parse_answer<api::NodeView>(answer));
  if (options.json) {
    return print_json(answer);
  }
  const std::string summary = table({{"Name:", node.name},
                                     {"State:", state_of(node)},
                                     {"Address:", node.address},
                                     {"Pool:", node.pool},
                                     {"Labels:", labels_of(node)},
                                     {"CPU reserved:", cpu_of(node)},
                                     {"Memory reserved:", part_of(node.memory_reserved, node.memory)},
                                     {"Parked replicas:", parked_of(node)},
                                     {"RDMA:", node.rdma ? "yes" : "no"},
                                     {"GPUs:", models_of(node)},
                                     {"Quarantined GPUs:", std::to_string(node.quarantined_gpus)}});
  auto gpus = TRY(parse_answer<std::vector<api::GpuListing>>(TRY(ask_server("GET", "/v1/gpus"))));
  std::erase_if(gpus, [&](const api::GpuListing& gpu) { return gpu.node != node.name; });
  return print_result(gpus.empty() ? summary : summary + "\n" + describe(gpus));
}

Result<> run_node_join_token(const JoinTokenOptions& options) {
  doc::Value body = doc::mapping();
  add_field(body, "ttl", options.life);
  const std::string answer = TRY(ask_server("POST", "/v1/join-tokens", body));
  const auto made = TRY(parse_answer<api::JoinToken>(answer));
  if (options.json) {
    return print_json(answer);
  }
  print_progress(
      fmt::format("Until {}, each machine can join with: sudo stoker agent --server URL --token TOKEN",
                  to_text(made.expires)));
  return print_result(made.token);
}

}  // namespace stoker::cli
