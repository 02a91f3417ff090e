#include "roles/agent/memory_relief.h"

#include <algorithm>

namespace stoker {

MemoryRelief relieve_memory(std::vector<scale::HeldTemplate> templates,
                            const std::vector<ParkedReplica>& parked, Bytes template_budget, Bytes spare,
                            Time now) {
  MemoryRelief relief{scale::templates_to_drop(templates, template_budget, now)};
  Bytes room = spare;
  for (const scale::HeldTemplate& held : templates) {
    room += held.memory;
  }
  std::erase_if(templates, [&](const scale::HeldTemplate& held) {
    return std::ranges::count(relief.templates, held.revision) > 0;
  });
  // A parked replica is weighed as a template under its own id, which no revision has.
  for (const ParkedReplica& held : parked) {
    templates.push_back({RevisionId{held.replica.value}, held.memory, held.time_saved, held.since});
    room += held.memory;
  }
  for (const RevisionId id : scale::templates_to_drop(std::move(templates), room, now)) {
    if (std::ranges::count(parked, ReplicaId{id.value}, &ParkedReplica::replica) > 0) {
      relief.parked.push_back({id.value});
    } else {
      relief.templates.push_back(id);
    }
  }
  return relief;
}

}  // namespace stoker
