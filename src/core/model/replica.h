#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/id.h"
#include "base/units.h"
#include "core/model/resources.h"
#include "core/model/tier.h"

namespace stoker {

// A replica only moves down this list, and holds its allocation until it has ended.
enum class ReplicaState : std::uint8_t {
  Starting,
  Ready,
  Draining,  // takes no new call, and finishes those it has
  Stopping,
  Ended,  // its processes are known to be gone
};

enum class ExitKind : std::uint8_t {
  Stopped,  // as asked
  StartFailed,
  Crashed,
  OutOfMemory,
  Lost,       // its node no longer has it, as after a reboot
  Succeeded,  // a worker's command exited with 0, without being asked to stop
};

struct Exit {
  ExitKind kind = ExitKind::Stopped;
  std::optional<int> code;  // the exit status, or 128 plus the signal
  std::string message;      // the cause, its last output and the next step
  Time time;

  bool operator==(const Exit&) const = default;
};

struct Replica {
  ReplicaId id;
  TenantId tenant;
  EndpointId endpoint;
  RevisionId revision;
  NodeId node;
  Allocation allocation;
  ReplicaState state = ReplicaState::Starting;
  Time created;
  int pid = 0;  // on its node, once it is ready
  std::optional<StartReport> start;
  std::optional<Exit> exit;
};

}  // namespace stoker
