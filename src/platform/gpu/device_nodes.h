#pragma once

#include <string_view>

#include "base/result.h"
#include "core/model/device_node.h"
#include "platform/os/file.h"

namespace stoker {

constexpr std::string_view kCapabilityFolder = "nvidia-caps";  // below /dev

Result<DeviceNode> find_device(const Path& path);

// The node of a MIG capability such as "gpu0/gi1/access". It is made if the driver's tools have not yet.
Result<DeviceNode> capability_device(const Path& proc, const Path& devices, std::string_view capability);

}  // namespace stoker
