#include "core/scale/templates.h"

#include <algorithm>

namespace stoker::scale {

// The time since its last use stands for the time until its next.
double worth(const HeldTemplate& held, Time now) {
  const Duration gap = std::max<Duration>(now - held.last_used, 1min);
  return static_cast<double>(held.time_saved.count()) / static_cast<double>(gap.count()) /
         static_cast<double>(std::max<std::int64_t>(held.memory.value, 1));
}

std::vector<RevisionId> templates_to_drop(std::vector<HeldTemplate> templates, Bytes budget, Time now) {
  Bytes used;
  for (const HeldTemplate& held : templates) {
    used += held.memory;
  }
  std::ranges::sort(templates, {}, [&](const HeldTemplate& held) { return worth(held, now); });
  std::vector<RevisionId> dropped;
  for (const HeldTemplate& held : templates) {
    if (used > budget && !held.in_use) {
      used -= held.memory;
      dropped.push_back(held.revision);
    }
  }
  return dropped;
}

}  // namespace stoker::scale
