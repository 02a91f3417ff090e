#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/model/gpu.h"
#include "platform/os/file.h"
#include "protocol/gpu_records.h"

namespace stoker {

// Whose bytes may lie in one GPU's free memory. A slice is known by where it lies, since the next may be cut
// differently; no slice means all of the GPU.
class Leftovers {
 public:
  // Whoever was on the GPU under the last agent counts as having left.
  explicit Leftovers(Path file);

  // Before a replica runs. It writes to the file only if the GPU's tenants have changed.
  Result<> enter(ReplicaId replica, TenantId tenant, const std::optional<Slice>& slice);
  void leave(ReplicaId replica);

  bool any_in(const std::optional<Slice>& slice) const { return of_others_in(slice, std::nullopt); }
  bool of_others_in(const std::optional<Slice>& slice, std::optional<TenantId> tenant) const;

  // What is left between these two was not free when the scrub began, so it stays.
  void scrub_began();
  void scrub_succeeded(const std::optional<Slice>& slice);

 private:
  using Positions = std::map<TenantId, int>;

  Path file_;
  std::vector<GpuTrace> saved_;
  std::map<ReplicaId, GpuTrace> present_;
  Positions before_scrub_;
  Positions since_scrub_;
};

bool overlap(const std::optional<Slice>& one, const std::optional<Slice>& other);

}  // namespace stoker
