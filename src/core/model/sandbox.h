#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/id.h"
#include "base/units.h"
#include "core/model/device_node.h"
#include "core/model/gang_network.h"
#include "core/model/host_service.h"

namespace stoker {

constexpr std::int64_t kUserIdsPerTenant = 65536;

// Above the ranges that systemd and /etc/subuid hand out, and below 2^31, which some programs read as
// negative.
constexpr std::int64_t first_user_id(int tenant_number) {
  return 0x70000000 + tenant_number * kUserIdsPerTenant;
}

enum class SandboxKind : std::uint8_t {
  Python,  // a revision's template, and all its replicas on this node
  Server,  // one HTTP server
  Task,    // one command of ours that runs to its end
  Worker,  // one of a job's
};

enum class MountMode : std::uint8_t {
  ReadOnly,
  Writable,
  Scratch,  // writable, but changes end with the sandbox
};

struct Mount {
  std::string source;
  std::string target;
  MountMode mode = MountMode::ReadOnly;
};

// All that a keeper needs to run a sandbox. The agent writes it into the sandbox's folder.
struct SandboxConfig {
  SandboxId id;
  SandboxKind kind = SandboxKind::Server;
  TenantId tenant;
  OwnerId owner;
  RevisionId revision;

  std::string machine_fingerprint;  // of what the node gave it; it takes no new replica once that changes
  std::string runtime;              // the OCI runtime's path
  std::string runtime_state;        // a folder for it
  std::string init;                 // the first process's path on the node
  std::map<std::string, std::string> cgroup;  // the parent of its cgroups
  std::string link;
  std::string subnet;
  std::vector<HostService> services;

  std::string hostname;
  std::int64_t first_user_id = 0;
  std::vector<Mount> mounts;
  std::vector<std::string> hidden_paths;
  std::vector<DeviceNode> devices;  // visible to all; a replica's cgroup says which it may open
  Bytes shared_memory;

  std::vector<std::string> command;
  std::map<std::string, std::string> env;
  std::string working_directory;
  Duration start_timeout{};  // a task's whole run

  int port = 0;  // of a server
  std::optional<std::string> ready_path;

  int concurrency = 1;  // of a Python replica
  bool snapshot = false;
  std::string fork_verdict;  // a file in which keepers note how far this revision can be forked

  std::string job;  // of a worker, by name
  int rank = 0;
  Duration grace{};
  bool host_network = false;
  std::optional<GangNetwork> gang;
};

// Where a replica listens, in its sandbox's network namespace.
struct ReplicaAddress {
  std::string host;  // a numeric address, or with port 0, the name of an abstract Unix socket
  int port = 0;
};

}  // namespace stoker
