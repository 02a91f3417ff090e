#pragma once

#include <string>
#include <string_view>

#include "core/model/sandbox.h"

namespace stoker {

constexpr std::string_view kInitPath = "/run/stoker/init";

// The OCI runtime's config.json for a sandbox whose first process is at kInitPath. Each mount is a bind of
// its `source` as given. The runtime is given no cgroup to manage. On the node's network, /sys must be one of
// the mounts.
std::string oci_config_json(const SandboxConfig& sandbox, std::string_view root_folder);

}  // namespace stoker
