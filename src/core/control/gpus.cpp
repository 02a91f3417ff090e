#include "core/control/gpus.h"

#include <algorithm>

#include "base/text.h"
#include "core/control/allocations.h"
#include "core/control/nodes.h"
#include "core/control/replicas.h"
#include "core/control/runs.h"

namespace stoker::control {
namespace {

// It takes more to become saturated than to stay so, or a GPU near the line would keep crossing it.
constexpr int kSaturatedPercent = 90;
constexpr int kStillSaturatedPercent = 70;
constexpr int kForeignMemoryPercent = 5;

// A power cap is what any busy GPU meets, and so is saturation for the one that holds all of it.
std::string strain_in(const GpuReading& reading, const Gpu& gpu, bool is_held_whole, bool was_strained) {
  const auto is_a_fault = [](Throttle throttle) { return throttle != Throttle::PowerCap; };
  if (reading.throttles && std::ranges::any_of(*reading.throttles, is_a_fault)) {
    return "throttling";
  }
  if (reading.foreign_memory > gpu.memory * kForeignMemoryPercent / 100) {
    return "used outside Stoker";
  }
  const int busiest = std::max(reading.compute_pct, reading.memory_bandwidth_pct).value_or(0);
  return !is_held_whole && busiest >= (was_strained ? kStillSaturatedPercent : kSaturatedPercent)
             ? "saturated"
             : "";
}

void move_work_off(Step step, const Node& node, const Gpu& gpu, const std::string& reason) {
  State& state = step.state;
  const std::string cause =
      fmt::format("GPU {} of node {} was quarantined: {}", gpu.index, node.name, reason);
  for (const ReplicaId id : std::set(state.contents.at(node.id).replicas)) {
    if (std::ranges::count(holder_of(state, id).allocation.gpus, gpu.uuid, &GpuGrant::uuid) == 0) {
      continue;
    }
    if (const auto worker = state.workers.find(id); worker != state.workers.end()) {
      interrupt_run(step, state.jobs.at(worker->second.job), cause);
    } else {
      displace_replica(step, id, cause);
    }
  }
}

// A GPU's node may have changed since it was quarantined.
void follow_quarantine(Step step, const GpuPlace& gpu) {
  for (const auto& [id, ledger] : step.state.cluster) {
    if (id == gpu.node || gpu_in(ledger.node(), gpu.uuid) != nullptr) {
      put_node(step.state, Node(ledger.node()), ledger.schedulable);
      send_gpu_orders(step, id);
    }
  }
}

}  // namespace

const Gpu* gpu_in(const Node& node, const std::string& uuid) {
  const auto gpu = std::ranges::find(node.gpus, uuid, &Gpu::uuid);
  return gpu == node.gpus.end() ? nullptr : &*gpu;
}

Result<GpuPlace> find_gpu(const State& state, std::string_view name) {
  std::map<std::string, NodeId> found;
  const auto is_named = [&](std::string_view uuid) {
    return !name.empty() && (uuid.starts_with(name) || cut(uuid, '-').second.starts_with(name));
  };
  for (const auto& [uuid, quarantine] : state.quarantines) {
    if (is_named(uuid)) {
      found[uuid] = quarantine.node;
    }
  }
  for (const auto& [id, ledger] : state.cluster) {
    for (const Gpu& gpu : ledger.node().gpus) {
      if (name == fmt::format("{}:{}", ledger.node().name, gpu.index)) {
        return GpuPlace{id, gpu.uuid};
      }
      if (is_named(gpu.uuid) && (ledger.schedulable || !found.contains(gpu.uuid))) {
        found[gpu.uuid] = id;
      }
    }
  }
  if (const auto exact = found.find(std::string(name)); exact != found.end()) {
    return GpuPlace{exact->second, exact->first};
  }
  // "0" is far more likely meant as an index than as the start of a UUID.
  constexpr std::size_t kShortestPrefix = 4;
  if (found.empty() || name.size() < kShortestPrefix) {
    return fail(
        ErrorCode::NotFound,
        "there is no GPU {:?}; name one as NODE:INDEX or by its UUID, as `stoker gpu list` shows them", name);
  }
  if (found.size() > 1) {
    return fail(ErrorCode::InvalidInput,
                "the UUIDs of {} GPUs start with {:?}; give more of it, or NODE:INDEX", found.size(), name);
  }
  return GpuPlace{found.begin()->second, found.begin()->first};
}

std::string strain_of(const State& state, NodeId node, const std::string& uuid) {
  const std::map<std::string, std::string>& strains = state.contents.at(node).strains;
  const auto strain = strains.find(uuid);
  return strain == strains.end() ? "" : strain->second;
}

void gpu_readings_reported(Step step, NodeId node, GpuReadings readings) {
  const sched::NodeLedger& ledger = step.state.cluster.at(node);
  NodeContents& contents = step.state.contents.at(node);
  std::map<std::string, std::string> strains;
  for (const GpuReading& reading : readings.gpus) {
    if (const Gpu* gpu = gpu_in(ledger.node(), reading.uuid)) {
      const sched::GpuUse& use = ledger.gpu_use()[gpu - ledger.node().gpus.data()];
      std::string strain =
          strain_in(reading, *gpu, use.holders > 0 && use.whole, contents.strains.contains(reading.uuid));
      if (!strain.empty()) {
        strains.emplace(reading.uuid, std::move(strain));
      }
    }
  }
  contents.readings = std::move(readings);
  contents.read_at = step.now;
  if (std::exchange(contents.strains, strains) != strains) {
    step.state.scheduler.set_strained(node, contents.strained());
  }
}

void gpu_fault_reported(Step step, NodeId node, const GpuFault& fault) {
  const auto has_it = [&](const auto& entry) { return gpu_in(entry.second.node(), fault.uuid) != nullptr; };
  // A node may report a GPU that it has lost, but not another node's.
  if (!has_it(*step.state.cluster.find(node)) && std::ranges::any_of(step.state.cluster, has_it)) {
    return;
  }
  quarantine_gpu(step, {node, fault.uuid}, fault.reason);
}

void quarantine_gpu(Step step, const GpuPlace& gpu, std::string reason) {
  const auto [entry, is_new] = step.state.quarantines.try_emplace(
      gpu.uuid, Quarantine{gpu.uuid, gpu.node, std::move(reason), step.now});
  if (!is_new) {
    return;
  }
  step.effects.records.emplace_back(entry->second);
  follow_quarantine(step, gpu);
  const Node& node = step.state.cluster.at(gpu.node).node();
  if (const Gpu* found = gpu_in(node, gpu.uuid)) {
    move_work_off(step, node, *found, entry->second.reason);
  }
}

void release_gpu(Step step, const GpuPlace& gpu) {
  if (const auto released = step.state.quarantines.extract(gpu.uuid)) {
    step.effects.records.emplace_back(ReleasedGpu{gpu.uuid});
    follow_quarantine(step, {released.mapped().node, gpu.uuid});
  }
}

Result<> inject_gpu_fault(Step step, NodeId node, const InjectGpuFault& fault) {
  const Node& owner = step.state.cluster.at(node).node();
  const Gpu* gpu = gpu_in(owner, fault.uuid);
  if (gpu == nullptr || !gpu->simulated) {
    return fail(
        ErrorCode::Conflict,
        "faults can be injected only into simulated GPUs, and {} is not one; to take it out of use, run "
        "`stoker gpu quarantine`",
        fault.uuid);
  }
  if (!step.state.connected(node)) {
    return fail(ErrorCode::Unavailable, "node {} is not connected; start its agent first", owner.name);
  }
  step.effects.commands.emplace_back(node, fault);
  return {};
}

std::vector<std::string> quarantined_on(const State& state, const Node& node) {
  std::vector<std::string> uuids;
  for (const auto& [uuid, quarantine] : state.quarantines) {
    if (quarantine.node == node.id || gpu_in(node, uuid) != nullptr) {
      uuids.push_back(uuid);
    }
  }
  return uuids;
}

void send_gpu_orders(Step step, NodeId node) {
  const sched::NodeLedger& ledger = step.state.cluster.at(node);
  if (ledger.schedulable) {
    step.effects.commands.emplace_back(node, GpuOrders{ledger.quarantined, ledger.pool.change_mig_mode});
  }
}

}  // namespace stoker::control
