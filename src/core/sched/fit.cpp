#include "core/sched/fit.h"

#include <algorithm>
#include <map>

#include "base/unit_text.h"

namespace stoker::sched::inline endpoints_only {
namespace {

constexpr std::size_t kMaxNodesExplained = 5;

// The grants that would fit, the tightest first.
std::vector<GpuGrant> free_grants(const NodeLedger& now, const NodeLedger& soon, TenantId tenant,
                                  const GpuRequest& request) {
  std::multimap<Bytes, GpuGrant> by_memory_left;
  for (std::size_t i = 0; i < now.node().gpus.size(); ++i) {
    const Gpu& gpu = now.node().gpus[i];
    const std::optional<GpuGrant> grant = grant_on(gpu, request);
    if (grant && now.has_room(tenant, *grant) && soon.has_room(tenant, *grant)) {
      by_memory_left.emplace(gpu.memory - soon.gpu_use()[i].memory, *grant);
    }
  }
  std::vector<GpuGrant> grants;
  for (auto& [left, grant] : by_memory_left) {
    grants.push_back(std::move(grant));
  }
  return grants;
}

// The thousandths of the node's GPUs that `grants` hold.
std::int64_t part_of_node(const Node& node, const std::vector<GpuGrant>& grants) {
  std::int64_t held = 0;
  for (const GpuGrant& grant : grants) {
    const Bytes memory = std::ranges::find(node.gpus, grant.uuid, &Gpu::uuid)->memory;
    held += std::max(grant.compute.value, grant.memory.value * kWholeGpu.value / memory.value);
  }
  return grants.empty() ? 0 : held / std::ssize(node.gpus);
}

std::string describe_gpus(const Node& node) {
  std::map<std::pair<std::string, Bytes>, int> counts;
  for (const Gpu& gpu : node.gpus) {
    ++counts[{gpu.simulated ? "simulated " + gpu.model : gpu.model, gpu.memory}];
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [kind, count] : counts) {
    parts.push_back(fmt::format("{} {} of {}", count, kind.first, to_rough_text(kind.second)));
  }
  return parts.empty() ? "no GPUs" : fmt::format("{}", fmt::join(parts, " and "));
}

template <typename Explain>
std::string explain_nodes(const Cluster& cluster, Explain explain) {
  std::vector<std::string> parts;
  for (const auto& [id, ledger] : cluster) {
    if (parts.size() == kMaxNodesExplained) {
      parts.push_back(fmt::format("and {} more nodes", cluster.size() - kMaxNodesExplained));
      break;
    }
    parts.push_back(fmt::format("node {} {}", ledger.node().name, explain(ledger)));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string describe(const ResourceRequest& request) {
  const std::string basics = fmt::format("{} CPU and {} of memory", to_text(request.cpu_reserved()),
                                         to_text(request.memory_reserved()));
  return request.gpu.count == 0 ? basics : fmt::format("{}, {}", describe(request.gpu), basics);
}

}  // namespace

std::optional<Allocation> fit(const NodeLedger& now, const NodeLedger& soon, TenantId tenant,
                              const ResourceRequest& request) {
  Allocation allocation{.cpu_reserved = request.cpu_reserved(), .memory_reserved = request.memory_reserved()};
  if (!now.has_room(allocation.cpu_reserved, allocation.memory_reserved) ||
      !soon.has_room(allocation.cpu_reserved, allocation.memory_reserved)) {
    return std::nullopt;
  }
  allocation.gpus = free_grants(now, soon, tenant, request.gpu);
  if (std::ssize(allocation.gpus) < request.gpu.count) {
    return std::nullopt;
  }
  allocation.gpus.resize(static_cast<std::size_t>(request.gpu.count));
  std::ranges::sort(allocation.gpus, {}, &GpuGrant::index);

  const Node& node = now.node();
  const std::int64_t part = part_of_node(node, allocation.gpus);
  allocation.cpu_cap = request.cpu.value_or(std::max(kLeastDefaultCpuCap, node.cpu * part / kWholeGpu.value));
  allocation.memory_cap =
      request.memory.value_or(std::max(kLeastDefaultMemoryCap, node.memory * part / kWholeGpu.value));
  return allocation;
}

Result<> check_satisfiable(const Cluster& cluster, const ResourceRequest& request) {
  const auto fits_when_empty = [&](const auto& entry) {
    const NodeLedger empty(entry.second.node());
    return fit(empty, empty, TenantId{}, request).has_value();
  };
  if (cluster.empty() || std::ranges::any_of(cluster, fits_when_empty)) {
    return {};
  }
  const std::string nodes = explain_nodes(cluster, [](const NodeLedger& ledger) {
    const Node& node = ledger.node();
    return fmt::format("has {}, {} CPU and {} of memory", describe_gpus(node), to_text(node.cpu),
                       to_rough_text(node.memory));
  });
  const bool no_gpus_at_all =
      std::ranges::all_of(cluster, [](const auto& entry) { return entry.second.node().gpus.empty(); });
  const std::string_view next_step =
      request.gpu.count > 0 && no_gpus_at_all
          ? "Remove `gpu`, or run `stoker doctor` to see why no GPU was found, or try it with "
            "`stoker up --simulate-gpus 2xA100-80GB`"
          : "Change `gpu`, `cpu` or `memory` to fit";
  return fail(ErrorCode::Unsatisfiable, "no node can ever run a replica that needs {}: {}. {}",
              describe(request), nodes, next_step);
}

std::string explain_wait(const Cluster& cluster, TenantId tenant, const ResourceRequest& request) {
  if (cluster.empty()) {
    return "no node has joined yet";
  }
  const std::string nodes = explain_nodes(cluster, [&](const NodeLedger& ledger) -> std::string {
    if (!ledger.schedulable) {
      return "is not connected";
    }
    const std::ptrdiff_t free = std::ssize(free_grants(ledger, ledger, tenant, request.gpu));
    if (free < request.gpu.count) {
      return fmt::format("has room on {} of its {} GPUs", free, ledger.node().gpus.size());
    }
    return fmt::format("has {} CPU and {} of memory unreserved",
                       to_text(std::max(ledger.node().cpu - ledger.cpu_reserved(), MilliCpu{})),
                       to_rough_text(std::max(ledger.node().memory - ledger.memory_reserved(), Bytes{})));
  });
  return fmt::format("needs {}; {}; the rest is held by replicas that are busy or kept by min_replicas",
                     describe(request), nodes);
}

}  // namespace stoker::sched::inline endpoints_only
