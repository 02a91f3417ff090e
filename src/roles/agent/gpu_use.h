#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "platform/gpu/driver.h"

// Who uses how much of each GPU, going by the driver's list of processes. No I/O.
namespace stoker {

// A replica that is on its GPUs.
struct GpuUser {
  ReplicaId replica;
  std::vector<GpuGrant> grants;
  std::set<pid_t> pids;
};

struct GrantUse {
  ReplicaId replica;
  GpuGrant grant;
  Bytes memory;
  std::optional<int> compute_pct;
  int processes = 0;
  bool granted = true;  // or else `grant` only names a GPU that it has no right to
};

struct GpuAttribution {
  std::vector<GrantUse> uses;  // one for each grant on this GPU, and each replica that has memory without one
  std::vector<GpuProcess> others;
};

GpuAttribution attribute(const GpuSample& sample, const std::vector<GpuUser>& users);

// Memory is summed over a replica's GPUs, and compute is averaged.
std::vector<ReplicaGpuUse> use_by_replica(const std::vector<GrantUse>& uses);

// Finds the replicas that stay above their shares, or on a GPU that is not theirs.
class ShareWatchdog {
 public:
  // A pool can pass the cap for a moment, and so can a killed process whose memory is not yet free.
  static constexpr int kStrikes = 3;

  explicit ShareWatchdog(std::function<Bytes(const GrantUse&)> tolerated)
      : tolerated_(std::move(tolerated)) {}

  // Takes one sample's uses, and returns those that have now been too large `kStrikes` times running.
  std::vector<GrantUse> review(const std::vector<GrantUse>& uses);
  bool suspects_any() const { return !strikes_.empty(); }

 private:
  std::function<Bytes(const GrantUse&)> tolerated_;
  std::map<ReplicaId, int> strikes_;
};

std::string explain_overuse(const GrantUse& use);

}  // namespace stoker
