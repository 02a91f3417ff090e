#include "core/sched/cluster.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/result.h"

namespace stoker::sched {

const std::string* Site::label(const std::string& key) const {
  const auto found = node.labels.find(key);
  return found == node.labels.end() ? nullptr : &found->second;
}

bool admits(const Site& site, const Whereabouts& where) {
  const auto has_label = [&](const auto& wanted) {
    const std::string* value = site.label(wanted.first);
    return value != nullptr && *value == wanted.second;
  };
  return (!where.pool || where.pool == site.node.pool) && (!where.rdma || site.node.rdma) &&
         (!where.topology.require || site.label(*where.topology.require) != nullptr) &&
         std::ranges::all_of(where.node_labels, has_label);
}

std::optional<NodeNumber> Cluster::find(NodeId node) const {
  const auto number = numbers_.find(node);
  return number == numbers_.end() ? std::nullopt : std::optional(number->second);
}

void Cluster::count(const Site& site, int sign) {
  for (std::size_t position = 0; site.schedulable && position < site.used.gpus.size(); ++position) {
    capacity_.add(site.kind->gpus[position],
                  has(site.kind->quarantined, position) ? MilliGpu{} : kWholeGpu * sign);
    free_.add(site.kind->gpus[position], site.used.gpus[position].free * sign);
  }
}

void Cluster::mark_changed(NodeNumber node) {
  if (!changed_[node]) {
    changed_[node] = true;
    changes_.push_back(node);
  }
}

std::vector<NodeNumber> Cluster::take_changes() {
  for (const NodeNumber node : changes_) {
    changed_[node] = false;
  }
  return std::exchange(changes_, {});
}

void Cluster::set_kind(Site& site, const NodeKind& kind) {
  if (site.kind != nullptr && --kinds_.at(site.kind) == 0) {
    kinds_.erase(site.kind);
  }
  site.kind = &kind;
  ++kinds_[site.kind];
}

void Cluster::set_strained(NodeNumber node, std::vector<std::string> gpus) {
  Site& site = sites_[node];
  site.marks.strained = std::move(gpus);
  set_kind(site, hardware_.with_strain(*site.kind, mask_of(site.node, site.marks.strained)));
  mark_changed(node);
}

void Cluster::set_node(const Node& node, bool schedulable, const Pool& pool, const GpuMarks& marks) {
  const auto [number, is_new] = numbers_.try_emplace(node.id, sites_.size());
  if (is_new) {
    sites_.emplace_back();
    changed_.push_back(false);
  }
  Site& site = sites_[number->second];
  CHECK(site.occupants.empty());
  count(site, -1);
  site = {node, site.kind, schedulable, marks};
  set_kind(site, hardware_.kind_of(node, pool, marks));
  site.used.clear(*site.kind);
  count(site, 1);
  mark_changed(number->second);
}

void Cluster::attach(Run& run) {
  for (std::size_t rank = 0; rank < run.layout.claims.size(); ++rank) {
    if (run.is_gone(rank)) {
      continue;
    }
    const Claim& claim = run.layout.claims[rank];
    Site& site = sites_[claim.node];
    count(site, -1);
    site.occupants.push_back({&run, rank});
    site.used.add(*site.kind, claim);
    count(site, 1);
    mark_changed(claim.node);
  }
}

void Cluster::detach(const Run& run) {
  for (std::size_t rank = 0; rank < run.layout.claims.size(); ++rank) {
    const NodeNumber node = run.layout.claims[rank].node;
    Site& site = sites_[node];
    if (run.is_gone(rank) ||
        std::erase_if(site.occupants, [&](const Occupant& other) { return other.run == &run; }) == 0) {
      continue;
    }
    count(site, -1);
    site.used.clear(*site.kind);
    for (const Occupant& occupant : site.occupants) {
      site.used.add(*site.kind, occupant.claim());
    }
    count(site, 1);
    mark_changed(node);
  }
}

Tally Cluster::tally(const Claim& claim) const {
  Tally tally;
  for (const GpuClaim& gpu : claim.gpus) {
    tally.add(sites_[claim.node].kind->gpus[gpu.position], gpu.portion.amount);
  }
  return tally;
}

Claim Cluster::claim_of(TenantId tenant, const Placement& placement) const {
  const Allocation& allocation = placement.allocation;
  Claim claim{numbers_.at(placement.node), tenant, allocation.cpu_reserved, allocation.memory_reserved};
  const std::vector<Gpu>& gpus = sites_[claim.node].node.gpus;
  for (const GpuGrant& grant : allocation.gpus) {
    // A GPU that the node has lost is passed over.
    if (const auto gpu = std::ranges::find(gpus, grant.uuid, &Gpu::uuid); gpu != gpus.end()) {
      claim.gpus.push_back({static_cast<std::size_t>(gpu - gpus.begin()), portion_of(*gpu, grant)});
    }
  }
  return claim;
}

Placement Cluster::placement_of(const Claim& claim, const ResourceRequest& request) const {
  const Node& node = sites_[claim.node].node;
  Allocation allocation{.cpu_reserved = claim.cpu, .memory_reserved = claim.memory};
  MilliGpu held;
  for (const auto& [position, portion] : claim.gpus) {
    const Gpu& gpu = node.gpus[position];
    const Gpu& usable = hardware_.gpu_kinds()[sites_[claim.node].kind->gpus[position]];
    GpuGrant& grant = allocation.gpus.emplace_back(grant_on(usable, request.gpu).value());
    grant.index = gpu.index;
    grant.uuid = gpu.uuid;
    if (grant.slice) {
      grant.slice->start = std::countr_zero(portion.slices);
    }
    const bool same_numa_node = allocation.gpus.size() == 1 || allocation.numa_node == gpu.numa_node;
    allocation.numa_node = same_numa_node ? gpu.numa_node : std::nullopt;
    held += portion.amount;
  }
  const std::int64_t part_of_node = claim.gpus.empty() ? 0 : held.value / std::ssize(node.gpus);
  allocation.cpu_cap =
      request.cpu.value_or(std::max(kLeastDefaultCpuCap, node.cpu * part_of_node / kWholeGpu.value));
  allocation.memory_cap =
      request.memory.value_or(std::max(kLeastDefaultMemoryCap, node.memory * part_of_node / kWholeGpu.value));
  return {node.id, std::move(allocation)};
}

}  // namespace stoker::sched
