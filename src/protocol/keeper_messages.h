#pragma once

#include <variant>

#include "core/model/sandbox.h"
#include "protocol/agent_messages.h"

// Between an agent and a keeper, which may be older than it: one JSON message a line on the keeper's socket.
namespace stoker {

struct RunReplica {
  static constexpr std::string_view kType = "run_replica";
  ReplicaId replica;
  Allocation allocation;
  std::vector<DeviceNode> devices;               // that it may open, besides the harmless ones
  std::vector<Phase> phases;                     // that the agent has timed already
  std::string cpus;                              // that it runs on, as a cpuset lists them; any, if empty
  std::string memory_nodes;                      // that it takes memory from, likewise
  std::map<std::string, std::string> variables;  // that its GPUs call for
};

// ResumeReplica, with what the agent has made ready for it.
struct WakeReplica {
  static constexpr std::string_view kType = "wake_replica";
  int turn = 0;
  RunReplica order;
};

// Ends it at once, and gives this as its exit.
struct KillReplica {
  static constexpr std::string_view kType = "kill_replica";
  ReplicaId replica;
  ExitKind kind = ExitKind::Crashed;
  std::string message;
};

struct KeptReplica {
  static constexpr std::string_view kType = "kept_replica";
  ReplicaStatus status;
  std::string network_namespace;  // a path to open, once it is ready
  ReplicaAddress address;
  Allocation allocation;                      // as last ordered
  std::map<std::string, std::string> cgroup;  // of its processes, once it has any
};

// A keeper answers each new connection with all its replicas and its template, and then this.
struct KeeperSynced {
  static constexpr std::string_view kType = "synced";
  bool retiring = false;
};

using ToKeeper = std::variant<RunReplica, StopReplica, KillReplica, ParkReplica, WakeReplica, ForgetReplica,
                              DropTemplate, LogsStored>;
using FromKeeper = std::variant<KeptReplica, TemplateChanged, LogBatch, KeeperSynced>;

enum class ForkMode : std::uint8_t { Snapshot, Imports, Never };

// The most that a template of one revision may hold, and why not more.
struct ForkVerdict {
  ForkMode mode = ForkMode::Snapshot;
  std::string reason;
};

// What an agent keeps about itself in its data folder.
struct NodeIdentity {
  NodeId node;
  std::string instance;                       // tells its links, rules and cgroups from another agent's
  std::map<std::string, std::string> cgroup;  // the parent of its cgroups
};

}  // namespace stoker
