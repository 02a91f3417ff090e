#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <vector>

#include "core/model/device_node.h"

// What /proc says of a sandbox's processes, by the pids that the keeper sees.
namespace stoker {

// The groups of those of `processes` that are children of `parent`.
std::set<pid_t> groups_of_children(const std::vector<pid_t>& processes, pid_t parent);

// The wait status of a process that has exited and is not yet reaped.
std::optional<int> zombie_status(pid_t pid);

bool is_being_killed(pid_t pid);  // a signal is ending it, or will once it runs

bool has_open(pid_t pid, const std::vector<DeviceNode>& devices);

}  // namespace stoker
