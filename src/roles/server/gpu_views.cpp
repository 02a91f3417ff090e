#include "roles/server/gpu_views.h"

#include <algorithm>
#include <set>

#include "core/control/allocations.h"

namespace stoker::api {
namespace {

// Several of an agent's intervals, so that one slow answer from a driver hides nothing.
constexpr Duration kReadingsLife = 30s;

std::string name_of_work(const control::State& state, ReplicaId id) {
  const auto worker = state.workers.find(id);
  return worker != state.workers.end() ? state.jobs.at(worker->second.job).job.spec->name
                                       : state.endpoints.at(state.replica_owners.at(id)).endpoint.name;
}

void add_holders(const control::State& state, NodeId node, GpuListing& listing) {
  for (const ReplicaId id : state.contents.at(node).replicas) {
    const control::Holder holder = control::holder_of(state, id);
    const std::vector<GpuGrant>& grants = holder.allocation.gpus;
    if (const auto grant = std::ranges::find(grants, listing.id, &GpuGrant::uuid); grant != grants.end()) {
      listing.uses.push_back({state.tenants.at(holder.tenant).name, name_of_work(state, id), id, *grant,
                              static_cast<int>(grants.size())});
    }
  }
  std::ranges::sort(listing.uses, {},
                    [](const GpuHolderView& use) { return std::tie(use.tenant, use.name, use.id); });
  for (const GpuHolderView& use : listing.uses) {
    listing.holders.push_back(use.tenant + "/" + use.name);
  }
}

void add_readings(const control::State& state, NodeId node, Time now, GpuListing& listing) {
  const control::NodeContents& contents = state.contents.at(node);
  if (contents.read_at == Time{}) {
    return;
  }
  listing.read_at = contents.read_at;
  listing.stale = !state.connected(node) || now - contents.read_at > kReadingsLife;
  if (listing.stale) {
    return;
  }
  const auto& [gpus, replicas] = contents.readings;
  if (const auto reading = std::ranges::find(gpus, listing.id, &GpuReading::uuid); reading != gpus.end()) {
    listing.reading = *reading;
  }
  for (GpuHolderView& use : listing.uses) {
    if (const auto read = std::ranges::find(replicas, use.id, &ReplicaGpuUse::replica);
        read != replicas.end()) {
      use.memory_used = read->memory;
      use.compute_pct = read->compute_pct;
    }
  }
}

void add_hardware(const Node& node, const Gpu& gpu, GpuListing& listing) {
  listing.index = gpu.index;
  listing.model = gpu.model;
  listing.simulated = gpu.simulated;
  listing.memory = gpu.memory;
  listing.driver = node.driver.empty() ? std::nullopt : std::optional(node.driver);
  listing.numa_node = gpu.numa_node;
  listing.links = gpu.links;
  listing.mig_mode = gpu.mig_mode;
  listing.mig_mode_stuck = gpu.mig_mode_stuck;
  listing.mig_profiles = gpu.mig_profiles;
}

void add_parking(const control::State& state, const Node& node, const Gpu& gpu, GpuListing& listing) {
  listing.checkpoints = node.checkpoints;
  listing.checkpoints_note = node.checkpoints_note;
  if (gpu.mig_mode == MigMode::On) {
    listing.checkpoints = Checkpoints::Unsupported;
    listing.checkpoints_note = "MIG is on, and the driver cannot checkpoint a slice";
  } else if (node.checkpoints == Checkpoints::SameModel && state.contents.at(node.id).moves_fail) {
    listing.checkpoints = Checkpoints::SameGpu;
    listing.checkpoints_note = "a replica failed to resume on another";
  }
}

std::pair<GpuState, std::string> condition_of(const control::State& state, NodeId node,
                                              const GpuListing& listing) {
  if (listing.quarantine) {
    return {GpuState::Quarantined, listing.quarantine->reason};
  }
  if (!listing.index) {
    return {GpuState::Gone, ""};
  }
  if (!state.connected(node)) {
    return {GpuState::NodeDown, ""};
  }
  if (std::string strain = control::strain_of(state, node, listing.id); !strain.empty()) {
    return {GpuState::Strained, std::move(strain)};
  }
  return {listing.uses.empty() ? GpuState::Free : GpuState::InUse, ""};
}

std::string next_step_for(const GpuListing& listing) {
  return listing.index
             ? fmt::format("Once it is well, run: stoker gpu release {}:{}", listing.node, *listing.index)
             : fmt::format("If it was replaced, or will come back repaired, run: stoker gpu release {}",
                           listing.id);
}

}  // namespace

GpuListing gpu_listing(const control::State& state, const control::GpuPlace& place, Time now) {
  const sched::NodeLedger& ledger = state.cluster.at(place.node);
  const Node& node = ledger.node();
  GpuListing listing{.id = place.uuid, .node = node.name, .reading = {.uuid = place.uuid}};
  if (const auto gpu = std::ranges::find(node.gpus, place.uuid, &Gpu::uuid); gpu != node.gpus.end()) {
    const sched::GpuUse& use = ledger.gpu_use().at(static_cast<std::size_t>(gpu - node.gpus.begin()));
    listing.memory_allocated = use.memory;
    listing.compute_allocated = use.compute;
    add_hardware(node, *gpu, listing);
    add_parking(state, node, *gpu, listing);
    add_holders(state, node.id, listing);
    add_readings(state, node.id, now, listing);
  }
  if (const auto found = state.quarantines.find(place.uuid); found != state.quarantines.end()) {
    listing.quarantine = {found->second.reason, found->second.since, next_step_for(listing)};
  }
  std::tie(listing.state, listing.reason) = condition_of(state, node.id, listing);
  return listing;
}

std::vector<GpuListing> gpu_listings(const control::State& state, Time now) {
  std::vector<GpuListing> listings;
  std::set<std::string_view> present;
  for (const auto& [id, ledger] : state.cluster) {
    for (const Gpu& gpu : ledger.node().gpus) {
      listings.push_back(gpu_listing(state, {id, gpu.uuid}, now));
      present.insert(gpu.uuid);
    }
  }
  std::ranges::sort(listings, {}, [](const GpuListing& each) { return std::tie(each.node, each.index); });
  for (const auto& [uuid, quarantine] : state.quarantines) {
    if (!present.contains(uuid)) {
      listings.push_back(gpu_listing(state, {quarantine.node, uuid}, now));
    }
  }
  return listings;
}

}  // namespace stoker::api
