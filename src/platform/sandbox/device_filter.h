#pragma once

#include <span>

#include "base/result.h"
#include "core/model/device_node.h"
#include "platform/os/file.h"

namespace stoker {

constexpr int kAnyMinor = -1;

// Replaces a v2 cgroup's device rules, which are a BPF program, with one that lets it open just these.
Result<> attach_device_filter(const Path& cgroup, std::span<const DeviceNode> devices);

}  // namespace stoker
