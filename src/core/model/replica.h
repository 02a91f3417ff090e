#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/id.h"
#include "base/units.h"
#include "core/model/resources.h"
#include "core/model/tier.h"

namespace stoker {

// A replica only moves down this list, except that a parked one resumes by starting again. It holds its
// allocation until it has ended.
enum class ReplicaState : std::uint8_t {
  Starting,
  Ready,
  Draining,  // takes no new call, and finishes those it has
  Parking,   // it holds the host memory for its GPU's memory too
  Parked,    // it holds host memory alone
  Stopping,
  Ended,  // its processes are known to be gone
};

enum class ExitKind : std::uint8_t {
  Stopped,  // as asked
  StartFailed,
  Crashed,
  OutOfMemory,
  Lost,        // through its node's fault: a reboot, or a GPU that failed or could not be made ready
  Succeeded,   // a worker's command exited with 0, without being asked to stop
  ParkFailed,  // it could not be parked or resumed, which is no fault of its revision's
};

struct Exit {
  ExitKind kind = ExitKind::Stopped;
  std::optional<int> code;  // the exit status, or 128 plus the signal
  std::string message;      // the cause, its last output and the next step
  Time time;

  bool operator==(const Exit&) const = default;
};

struct Parking {
  int turn = 0;      // of the latest order: odd to park, and even to resume
  Time since;        // that order's
  Allocation awake;  // what the replica holds while it takes calls, or last held

  bool operator==(const Parking&) const = default;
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
  std::optional<Parking> parking;  // once it has been told to park
};

}  // namespace stoker
