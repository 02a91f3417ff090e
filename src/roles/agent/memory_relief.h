#pragma once

#include <vector>

#include "core/scale/templates.h"

namespace stoker {

struct ParkedReplica {
  ReplicaId replica;
  Bytes memory;
  Duration time_saved{};
  Time since;
};

struct MemoryRelief {
  std::vector<RevisionId> templates;
  std::vector<ReplicaId> parked;
};

// What to give up so that templates keep to their budget, and so that `spare` is no longer negative.
// Templates and parked replicas compete by the start time that they save for each byte.
MemoryRelief relieve_memory(std::vector<scale::HeldTemplate> templates,
                            const std::vector<ParkedReplica>& parked, Bytes template_budget, Bytes spare,
                            Time now);

}  // namespace stoker
