#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "core/model/gpu_health.h"
#include "core/model/replica.h"
#include "core/model/spec.h"
#include "core/model/tenant.h"

// What the server asks of a node, and what it hears back about a replica. Each may be repeated without harm.
namespace stoker {

struct StartReplica {
  static constexpr std::string_view kType = "start_replica";
  ReplicaId replica;
  Tenant tenant;
  EndpointId endpoint;
  RevisionId revision;
  EndpointSpec spec;
  Allocation allocation;
};

constexpr int kMaxGangs = 16'000;  // of several workers, running at once

// One worker of a gang, as the others need to know it.
struct Peer {
  NodeId node;
  std::string node_address;
  int gpus = 0;
};

// It has started once its command runs. An exit with code 0 is a success.
struct StartWorker {
  static constexpr std::string_view kType = "start_worker";
  ReplicaId replica;
  Tenant tenant;
  JobId job;  // of an array, the element; logs go to it
  JobSpec spec;
  Allocation allocation;
  int rank = 0;
  int attempt = 0;  // how many runs came before
  std::optional<int> array_index;
  int gang = 0;             // from 1 to kMaxGangs, and no other running gang has it; 0 for a lone worker
  std::vector<Peer> peers;  // by rank, itself included
};

struct StopReplica {
  static constexpr std::string_view kType = "stop_replica";
  ReplicaId replica;
};

// For a ready replica that has no call. It either reports this turn, with its GPU free, or ends as
// ParkFailed. An order whose turn is not the replica's next is ignored.
struct ParkReplica {
  static constexpr std::string_view kType = "park_replica";
  ReplicaId replica;
  int turn = 0;
  Bytes room;  // the host memory that is reserved for what it has on its GPU
};

// It either reports this turn, with a new `start`, or ends as ParkFailed.
struct ResumeReplica {
  static constexpr std::string_view kType = "resume_replica";
  ReplicaId replica;
  int turn = 0;
  Allocation allocation;
};

// Its exit is on record, so the node need not keep it.
struct ForgetReplica {
  static constexpr std::string_view kType = "forget_replica";
  ReplicaId replica;
};

// The revision's sandbox takes no more replicas, and ends with its last one.
struct DropTemplate {
  static constexpr std::string_view kType = "drop_template";
  RevisionId revision;
  bool for_good = false;  // the revision will never run again
};

using NodeCommand = std::variant<StartReplica, StartWorker, StopReplica, ParkReplica, ResumeReplica,
                                 ForgetReplica, DropTemplate, GpuOrders, InjectGpuFault>;

// Starting until it has `start`, and running until it has `exit`.
struct ReplicaStatus {
  static constexpr std::string_view kType = "replica_status";
  ReplicaId replica;
  int pid = 0;
  std::optional<StartReport> start;
  std::optional<Exit> exit;
  int turn = 0;         // of the latest order to park or resume that it has carried out
  Bytes parked_memory;  // all the host memory that it holds, while it is parked

  bool parked() const { return turn % 2 == 1 && !exit; }
};

}  // namespace stoker
