#include "core/scale/replicas.h"

#include <algorithm>

namespace stoker::scale {

Decision decide(const ScalePolicy& policy, int concurrency, Usage usage, Time now) {
  const int for_calls = (usage.queued + usage.in_flight + concurrency - 1) / concurrency;
  const int wanted = std::clamp(for_calls, policy.min_replicas, policy.max_replicas);
  Decision decision{.start = std::max(wanted - usage.replicas, 0)};
  if (usage.queued > 0) {
    return decision;  // whatever looks idle is about to get a call
  }

  std::ranges::sort(usage.idle, {}, &IdleReplica::since);
  const std::size_t surplus = static_cast<std::size_t>(std::max(usage.replicas - wanted, 0));
  usage.idle.resize(std::min(usage.idle.size(), surplus));
  for (const IdleReplica& idle : usage.idle) {
    const Time expiry = idle.since + policy.keep_warm.value_or(kAutoKeepWarm);
    if (expiry <= now) {
      decision.stop.push_back(idle.replica);
    } else {
      decision.spare.push_back(idle);
      decision.review_at = decision.review_at.value_or(expiry);
    }
  }
  return decision;
}

}  // namespace stoker::scale
