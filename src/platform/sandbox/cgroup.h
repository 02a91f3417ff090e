#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/units.h"
#include "core/model/device_node.h"
#include "platform/os/file.h"

namespace stoker {

struct CgroupLimits {
  MilliCpu cpu_weight;
  MilliCpu cpu_cap;
  Bytes memory_cap;
  int pids = 0;

  bool operator==(const CgroupLimits&) const = default;
};

// The name of one cgroup, on v2 or in each v1 hierarchy that Stoker needs. It owns nothing: cgroups outlive
// the process that made them.
class Cgroup {
 public:
  // A controller's name, or "" on v2, to the cgroup's folder.
  using Folders = std::map<std::string, std::string>;

  explicit Cgroup(Folders folders) : folders_(std::move(folders)) {}

  // Where this process may make cgroups: its own on v1. On v2 a cgroup with processes cannot have limited
  // children, so it is the nearest one above that has none. Changes nothing, and fails if a controller is
  // missing.
  static Result<Cgroup> find_base();

  // The same base, but its children can be pinned to CPUs, which makes moving a process into them slower.
  Result<Cgroup> with_cpusets() const;

  const Folders& folders() const { return folders_; }
  bool is_v2() const { return folders_.contains(""); }
  Cgroup child(const std::string& name) const;
  Result<std::vector<std::string>> children() const;

  bool exists() const;
  Result<> create() const;  // fine if it exists
  Result<> enable_controllers_for_children() const;
  Result<> limit(const CgroupLimits& limits) const;
  Result<> weigh(MilliCpu cpu) const;
  Result<> allow_only(const std::vector<DeviceNode>& devices) const;  // and /dev/null and its like
  Result<> add(pid_t pid) const;

  // Its parent must have agreed by `enable_cpusets_for_children`. No CPUs means all of the parent's.
  Result<> pin(const std::string& cpus) const;
  Result<> enable_cpusets_for_children() const;

  Bytes memory_used() const;  // without the page cache, which the kernel can take back
  std::int64_t out_of_memory_kills() const;
  Bytes memory_to_be_had() const;  // from the machine and the cgroups above, whatever its own limit
  Result<> keep_from_swap() const;

  Result<> check_can_freeze() const;
  Result<> freeze() const;  // begins to; ask `frozen` whether all have stopped
  bool frozen() const;
  Result<> thaw() const;

  std::vector<pid_t> processes() const;
  bool populated() const;
  void kill() const;  // signals its processes, frozen or not; ask `populated` whether they are gone

  // Kills what is in it, waits a little for that, and removes it. Fine if it is gone.
  Result<> destroy() const;

 private:
  Path file(const std::string& controller, const std::string& name) const;
  void kill_one_by_one() const;
  bool has_capped_ancestor(std::int64_t quota_us) const;

  Folders folders_;
};

}  // namespace stoker
