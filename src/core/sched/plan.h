#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/sched/work.h"

namespace stoker::sched {

struct Placement {
  NodeId node;
  Allocation allocation;
};

struct Start {
  WorkId work;
  std::vector<Placement> workers;  // by rank
  std::optional<WorkId> resumes;   // parked work, whose memory adds to that of the placement
};

// Why work must stop, from the mildest reason.
enum class Cause : std::uint8_t {
  Idle,
  Passed,     // it ran on a reservation, which is now due
  Borrowed,   // its tenant is over its quota or fair share
  Outranked,  // by its own tenant's work
  Moved,      // room is held for it elsewhere
  Replaced,   // by a new revision
};

struct Eviction {
  WorkId work;
  Cause cause = Cause::Idle;
  WorkId makes_way_for;
};

// A proposal. Nothing is true until the applier has checked it.
struct Plan {
  std::vector<Start> starts;
  std::vector<Eviction> evictions;
  std::optional<Time> review_at;  // when to decide again if nothing happens; may be now
};

// Fit for any tenant to read: "its GPUs were borrowed, and their owner needs them".
std::string_view to_text(Cause cause);

}  // namespace stoker::sched
