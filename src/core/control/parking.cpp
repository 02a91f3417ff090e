#include "core/control/parking.h"

#include <algorithm>

#include "base/unit_text.h"
#include "core/control/allocations.h"
#include "core/control/claims.h"
#include "core/control/gpus.h"
#include "core/control/parked_memory.h"
#include "core/control/replicas.h"

namespace stoker::control {
namespace {

// The driver saves a context's own memory too, which a share's cap does not count exactly.
constexpr Bytes kContextHeadroom = gibibytes(1);

const Gpu* gpu_of(const Node& node, const Allocation& allocation) {
  return allocation.gpus.empty() ? nullptr : gpu_in(node, allocation.gpus[0].uuid);
}

bool may_park(const State& state, const EndpointControl& control, const Replica& replica, Time now) {
  const Revision& revision = control.revisions.at(replica.revision);
  const sched::NodeLedger& ledger = state.cluster.at(replica.node);
  return replica.state == ReplicaState::Ready && revision.state == RevisionState::Serving && !state.closing &&
         ledger.has_gpus_of(replica.allocation) && why_spec_cannot_park(revision.spec).empty() &&
         why_node_cannot_park(ledger.node(), revision.spec.workload.resources.gpu).empty() &&
         control.park.objection(now).empty();
}

void reallocate(State& state, Replica& replica, Allocation allocation) {
  release(state, {replica.id, replica.tenant, replica.node, replica.allocation});
  replica.allocation = std::move(allocation);
  take(state, {replica.id, replica.tenant, replica.node, replica.allocation});
}

// What it has on its GPU, as its node last said; or else what the last replica to park had.
std::optional<Bytes> gpu_memory_used(const State& state, const EndpointControl& control,
                                     const Replica& replica) {
  const std::vector<ReplicaGpuUse>& uses = state.contents.at(replica.node).readings.replicas;
  const auto use = std::ranges::find(uses, replica.id, &ReplicaGpuUse::replica);
  return use == uses.end() ? control.last_gpu_use : use->memory;
}

// Returns when to try again, if it must wait for room.
std::optional<Time> park(Step step, EndpointControl& control, Replica& replica) {
  State& state = step.state;
  const Node& node = state.cluster.at(replica.node).node();
  const Gpu* gpu = gpu_of(node, replica.allocation);
  const bool saves_memory = gpu != nullptr && !gpu->simulated;
  ParkingRoom room;
  if (saves_memory) {
    const std::optional<Bytes> used = gpu_memory_used(state, control, replica);
    control.last_gpu_use = used;
    room = make_parking_room(
        step, replica, used.value_or(std::min(replica.allocation.gpus[0].memory, parking_budget(node) / 2)));
    std::optional<Time>& since = control.to_park.at(replica.id);
    since = since.value_or(step.now);
    if (room.is_coming && step.now < *since + kLongestWaitForRoom) {
      return *since + kLongestWaitForRoom;
    }
    if (room.free < used.value_or(Bytes{1})) {
      control.last_without_room = fmt::format(
          "its {}GPU memory did not fit in the {} of host memory that was left for parking on its node",
          used ? to_rough_text(*used) + " of " : "", to_rough_text(room.free));
      note(step, replica, fmt::format("is not parked: {}", control.last_without_room));
      stop(step, replica);
      return std::nullopt;
    }
  }
  control.to_park.erase(replica.id);
  control.last_without_room.clear();
  // The reading is some seconds old, so it gets all that it could need, as far as there is that much.
  Allocation with_room = replica.allocation;
  with_room.memory_reserved +=
      saves_memory ? std::min(room.free, replica.allocation.gpus[0].memory + kContextHeadroom) : Bytes{};
  replica.parking = Parking{replica.parking.value_or(Parking{}).turn + 1, step.now, replica.allocation};
  reallocate(state, replica, with_room);
  state.scheduler.reallocate(as_work(replica.id), with_room);
  state.scheduler.set_idle(as_work(replica.id), step.now);
  move_to(step, replica, ReplicaState::Parking);
  repeat_parking_order(step, replica);
  return std::nullopt;
}

}  // namespace

std::string why_spec_cannot_park(const EndpointSpec& spec) {
  const GpuRequest& gpu = spec.workload.resources.gpu;
  if (gpu.count > 1) {
    return "it has several GPUs, and the driver's checkpoints hang with NCCL";
  }
  if (gpu.mig) {
    return "the driver cannot checkpoint a slice";
  }
  return spec.scale.park ? "" : "its spec says `park: false`";
}

std::string why_node_cannot_park(const Node& node, const GpuRequest& request) {
  if (request.count == 0 || node.checkpoints != Checkpoints::Unsupported) {
    return {};
  }
  return fmt::format("node {} cannot save GPU memory: {}", node.name, node.checkpoints_note);
}

void put_aside(Step step, EndpointControl& control, Replica& replica) {
  if (replica.state > ReplicaState::Ready) {
    return;
  }
  const bool parks = may_park(step.state, control, replica, step.now);
  wind_down(step, replica);
  if (parks) {
    control.to_park.try_emplace(replica.id);
  }
}

std::optional<Time> review_parking(Step step, EndpointControl& control) {
  std::optional<Time> next;
  const auto review_by = [&](std::optional<Time> time) {
    next = !next || (time && time < next) ? time : next;
  };
  for (const auto& [id, since] : std::map(control.to_park)) {
    const TargetLoad* load = control.load_of(id);
    Replica& replica = control.replicas.at(id);
    if (load != nullptr && load->drained && step.state.connected(replica.node)) {
      review_by(park(step, control, replica));
    }
  }
  std::vector<Replica*> parked;
  int awake = 0;
  const auto stop_by = [&](Replica& replica, Time deadline) {
    if (deadline <= step.now) {
      stop(step, replica);
    } else {
      review_by(deadline);
    }
  };
  for (auto& [id, replica] : control.replicas) {
    awake += takes_or_will_take_calls(replica) && replica.revision == control.current_revision().id ? 1 : 0;
    if (replica.state == ReplicaState::Parked) {
      parked.push_back(&replica);
    } else if (replica.state == ReplicaState::Parking && step.state.connected(replica.node)) {
      stop_by(replica, replica.parking->since + kLongestParking);
    }
  }
  std::ranges::sort(parked, std::greater(),
                    [](const Replica* replica) { return std::pair(replica->parking->since, replica->id); });
  int places = control.current_revision().spec.scale.max_replicas - awake;
  for (Replica* replica : parked) {
    stop_by(*replica, --places < 0 ? step.now : replica->parking->since + kLongestParked);
  }
  return next;
}

int wanted_while_parking(const State& state, const EndpointControl& control, RevisionId revision,
                         int wanted) {
  int parking = 0;
  int parked = 0;
  for (const auto& [id, replica] : control.replicas) {
    if (replica.revision == revision && state.connected(replica.node)) {
      const TargetLoad* load = control.load_of(id);
      const bool is_next = control.to_park.contains(id) && (load == nullptr || load->in_flight == 0);
      parking += replica.state == ReplicaState::Parking || is_next ? 1 : 0;
      parked += replica.state == ReplicaState::Parked ? 1 : 0;
    }
  }
  return parking == 0 ? wanted : std::clamp(wanted - parking, 0, parked);
}

void became_parked(Step step, EndpointControl& control, Replica& replica, Bytes memory) {
  State& state = step.state;
  const sched::NodeLedger& ledger = state.cluster.at(replica.node);
  // It may have been using more than it had reserved.
  const Bytes most =
      replica.allocation.memory_reserved + std::max(ledger.node().memory - ledger.memory_reserved(), Bytes{});
  reallocate(
      state, replica,
      {.memory_reserved = std::clamp(memory, Bytes{}, most), .memory_cap = replica.allocation.memory_cap});
  move_to(step, replica, ReplicaState::Parked);
  control.drain_deadlines.erase(replica.id);
  offer_parked(state, replica);
  note(step, replica,
       fmt::format("is parked after {}, in {} of host memory",
                   to_rough_text(step.now - replica.parking->since), to_rough_text(memory)));
  if (memory > most) {
    note(step, replica, "cannot stay parked: its node has too little memory that is not reserved");
    stop(step, replica);
  }
  keep_parked_in_budget(step, replica.node);
}

std::vector<std::string> gpus_to_resume_on(const State& state, const Replica& replica) {
  const Node& node = state.cluster.at(replica.node).node();
  const bool can_move =
      node.checkpoints == Checkpoints::SameModel && !state.contents.at(replica.node).moves_fail;
  std::vector<std::string> gpus;
  if (const Gpu* own = gpu_of(node, replica.parking->awake)) {
    gpus.push_back(own->uuid);
    for (const Gpu& gpu : node.gpus) {
      if (can_move && &gpu != own && gpu.model == own->model && gpu.memory == own->memory) {
        gpus.push_back(gpu.uuid);
      }
    }
  }
  return gpus;
}

void offer_parked(State& state, const Replica& replica) {
  state.scheduler.park(as_work(replica.id), replica.allocation, gpus_to_resume_on(state, replica),
                       replica.parking->since);
}

void resume_replica(Step step, ReplicaId wanted, ReplicaId parked, const sched::Placement& placement) {
  State& state = step.state;
  EndpointControl& control = state.endpoints.at(state.replica_owners.at(parked));
  Replica& replica = control.replicas.at(parked);
  stop_wanting(state, control, wanted);
  control.claims[parked] = control.claims.extract(wanted).mapped();

  Parking& parking = replica.parking.value();
  if (!placement.allocation.gpus.empty() &&
      placement.allocation.gpus[0].uuid != parking.awake.gpus.at(0).uuid) {
    control.moving.insert(parked);
  }
  parking.awake.gpus = placement.allocation.gpus;
  parking.awake.numa_node = placement.allocation.numa_node;
  parking.turn += 1;
  parking.since = step.now;
  // Its saved memory is in the way until it is back on the GPU.
  Allocation resuming = parking.awake;
  resuming.memory_reserved = replica.allocation.memory_reserved + placement.allocation.memory_reserved;
  reallocate(state, replica, resuming);
  state.scheduler.resume(as_work(wanted), resuming);
  move_to(step, replica, ReplicaState::Starting);
  repeat_parking_order(step, replica);
}

void became_awake(Step step, Replica& replica) {
  step.state.endpoints.at(replica.endpoint).moving.erase(replica.id);
  reallocate(step.state, replica, replica.parking->awake);
  step.state.scheduler.reallocate(as_work(replica.id), replica.allocation);
}

void parking_failed(Step step, EndpointControl& control, const Replica& replica, const Exit& exit) {
  State& state = step.state;
  if (!control.moving.contains(replica.id)) {
    control.park.failed(exit.message, step.now);
    return;
  }
  // The driver may only have refused the other GPU, which is no reason to give up parking.
  control.park.failed_to_move(exit.message);
  state.contents.at(replica.node).moves_fail = true;
  for (const Replica* other : parked_on(state, replica.node)) {
    offer_parked(state, *other);
  }
}

void repeat_parking_order(Step step, const Replica& replica) {
  if (replica.state == ReplicaState::Parking) {
    const Bytes room = replica.allocation.memory_reserved - replica.parking->awake.memory_reserved;
    step.effects.commands.emplace_back(replica.node, ParkReplica{replica.id, replica.parking->turn, room});
  } else if (replica.state == ReplicaState::Starting && replica.parking) {
    step.effects.commands.emplace_back(
        replica.node, ResumeReplica{replica.id, replica.parking->turn, replica.parking->awake});
  }
}

}  // namespace stoker::control
