#include "core/sched/wording.h"

#include <algorithm>
#include <bit>
#include <span>

#include "base/unit_text.h"
#include "core/sched/gpu_set.h"

namespace stoker::sched {
namespace {

constexpr std::size_t kMostLines = 8;
constexpr std::size_t kMostNames = 3;

std::string describe(const ResourceRequest& request) {
  std::vector<std::string> parts;
  if (request.gpu.count > 0) {
    parts.push_back(describe(request.gpu));
  }
  if (request.cpu || request.gpu.count == 0) {
    parts.push_back(fmt::format("{} CPU", to_text(request.cpu_reserved())));
  }
  if (request.memory || request.gpu.count == 0) {
    parts.push_back(fmt::format("{} of memory", to_text(request.memory_reserved())));
  }
  return fmt::format("{}", fmt::join(parts, " and "));
}

std::string why_not_admitted(const Site& site, const Whereabouts& where) {
  if (where.pool && where.pool != site.node.pool) {
    return fmt::format("in pool {}, not {}", site.node.pool, *where.pool);
  }
  for (const auto& [key, wanted] : where.node_labels) {
    if (const std::string* value = site.label(key); value == nullptr || *value != wanted) {
      return fmt::format("no label {}={}", key, wanted);
    }
  }
  return where.rdma && !site.node.rdma ? "no RDMA devices"
                                       : fmt::format("no label {}", where.topology.require.value_or(""));
}

// Empty unless other MIG modes would do.
std::string why_not_in_this_mode(const Node& node, const Shape& shape) {
  int would_suit = 0;
  const Gpu* wrong = nullptr;
  for (const Gpu& gpu : node.gpus) {
    Gpu changed = gpu;
    changed.mig_mode = MigMode::Either;
    if (grant_on(changed, shape.request.gpu)) {
      ++would_suit;
      wrong = grant_on(gpu, shape.request.gpu) ? wrong : &gpu;
    }
  }
  if (wrong == nullptr || would_suit < shape.gpus) {
    return {};
  }
  const std::string_view mode = wrong->mig_mode == MigMode::On ? "on" : "off";
  return wrong->mig_mode_stuck.empty()
             ? fmt::format("MIG is {}, and stays so without `stoker pool set {} --change-mig-mode`", mode,
                           node.pool)
             : fmt::format("MIG is {}, and would not change: {}", mode, wrong->mig_mode_stuck);
}

std::string why_no_gpu_suits(const Node& node, const GpuRequest& request) {
  GpuRequest by_model{.count = 1, .models = request.models};
  const auto gpu = std::ranges::find_if(
      node.gpus, [&](const Gpu& each) { return grant_on({.model = each.model}, by_model).has_value(); });
  if (gpu == node.gpus.end()) {
    return node.gpus.empty() ? "a GPU is needed" : fmt::format("not {}", fmt::join(request.models, " or "));
  }
  if (!request.mig) {
    return "too little GPU memory";
  }
  std::vector<std::string_view> profiles;
  for (const MigProfile& profile : gpu->mig_profiles) {
    profiles.push_back(profile.name);
  }
  return profiles.empty() ? "cannot be cut into slices"
                          : fmt::format("only slices of {}", fmt::join(profiles, ", "));
}

}  // namespace

std::string_view to_text(Cause cause) {
  switch (cause) {
    case Cause::Idle:
      return "it was idle, and other work needs its room";
    case Cause::Passed:
      return "it ran on room reserved for earlier work, which can now start";
    case Cause::Borrowed:
      return "its GPUs were borrowed, and another tenant has the better claim to them";
    case Cause::Outranked:
      return "its tenant's work of a higher priority needs its room";
    case Cause::Moved:
      return "it is being moved, to make room for a gang";
    case Cause::Replaced:
      return "a new revision needs its room";
  }
  return {};
}

std::string gpus_text(MilliGpu gpus) {
  return fmt::format("{} GPU{}", to_text(gpus), gpus == kWholeGpu ? "" : "s");
}

std::string describe_need(const Work& work) {
  const int followers = work.leader ? work.workers - 1 : work.workers;
  std::string text = describe(work.request);
  if (work.workers > 1) {
    text = followers == 1 ? "a worker of " + text : fmt::format("{} workers of {} each", followers, text);
  }
  if (work.leader) {
    text = followers == 0 ? describe(*work.leader)
                          : fmt::format("a leader of {} and {}", describe(*work.leader), text);
  }
  const Whereabouts& where = work.where;
  if (where.topology.require) {
    text += fmt::format(" in one {}", *where.topology.require);
  }
  if (where.pool) {
    text += fmt::format(" in pool {}", *where.pool);
  }
  for (const auto& [key, value] : where.node_labels) {
    text += fmt::format(" with {}={}", key, value);
  }
  return where.rdma ? text + " with RDMA" : text;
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

std::string why_never(const Cluster& cluster, const Site& site, const Shape& shape,
                      const Whereabouts& where) {
  if (!admits(site, where)) {
    return why_not_admitted(site, where);
  }
  const Occupancy empty = Occupancy::of_sound(*site.kind);
  const std::ptrdiff_t suitable =
      std::ssize(open_portions({cluster.hardware(), *site.kind, empty}, {&shape}));
  if (suitable < shape.gpus) {
    if (std::string mode = why_not_in_this_mode(site.node, shape); !mode.empty()) {
      return mode;
    }
    return suitable == 0 ? why_no_gpu_suits(site.node, shape.request.gpu) : "too few such GPUs";
  }
  if (site.node.cpu < shape.cpu) {
    return fmt::format("only {} CPU", to_text(site.node.cpu));
  }
  return site.node.memory < shape.memory ? fmt::format("only {} of memory", to_rough_text(site.node.memory))
                                         : "";
}

std::string why_not_now(const Cluster& cluster, NodeNumber node, const Seeker& seeker) {
  const Space space = cluster.space(node);
  const Shape& shape = *seeker.shape;
  const std::ptrdiff_t open = std::ssize(open_portions(space, seeker));
  if (open < shape.gpus) {
    if (std::ssize(open_portions(space, {&shape, seeker.tenant})) >= shape.gpus) {
      return "has room, but its tenant may take no more of these GPUs";
    }
    const bool others_share = std::ranges::any_of(space.used.gpus, [&](const GpuOccupancy& gpu) {
      return gpu.sharer && gpu.sharer != seeker.tenant && gpu.free >= shape.least_amount();
    });
    const int quarantined = std::popcount(space.kind.quarantined);
    return fmt::format(
        "room on {} of {} GPUs{}{}", open, space.kind.gpus.size(),
        quarantined > 0 ? fmt::format(", with {} quarantined", quarantined) : "",
        shape.request.gpu.is_share() && others_share ? ", since tenants do not share one" : "");
  }
  if (space.kind.cpu - space.used.cpu < shape.cpu) {
    return "too little CPU is unreserved";
  }
  return space.has_cpu_and_memory(shape.cpu, shape.memory) ? "" : "too little memory is unreserved";
}

void NodeVerdicts::add(const Site& site, std::string verdict) {
  const auto [gpus, is_new] = gpus_.try_emplace(site.kind);
  if (is_new) {
    gpus->second = describe_gpus(site.node);
  }
  names_[{gpus->second, std::move(verdict)}].push_back(site.node.name);
}

std::vector<std::string> NodeVerdicts::lines() const {
  std::multimap<std::size_t, std::string, std::greater<>> by_count;
  for (const auto& [key, names] : names_) {
    const auto& [gpus, verdict] = key;
    const std::span first(names.data(), std::min(names.size(), kMostNames));
    const std::string more =
        names.size() > kMostNames ? fmt::format(" and {} more", names.size() - kMostNames) : "";
    by_count.emplace(names.size(), fmt::format("node{} {}{} ({}): {}", names.size() == 1 ? "" : "s",
                                               fmt::join(first, ", "), more, gpus, verdict));
  }
  std::vector<std::string> lines;
  std::size_t left_out = 0;
  for (auto& [count, line] : by_count) {
    if (lines.size() < kMostLines) {
      lines.push_back(std::move(line));
    } else {
      left_out += count;
    }
  }
  if (left_out > 0) {
    lines.push_back(fmt::format("and {} more nodes", left_out));
  }
  return lines;
}

}  // namespace stoker::sched
