#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "core/model/sandbox.h"
#include "platform/image/host_settings.h"

// The `host` image: this machine's system folders, read-only, in a root that is otherwise the sandbox's own.
namespace stoker {

constexpr std::string_view kSystemPython = "/usr/bin/python3";

struct SandboxNames {
  std::string hostname;
  std::string hosts;  // lines for /etc/hosts that give `hostname` an address; without any, it is on loopback
};

struct HostImage {
  std::vector<Mount> mounts;
  std::vector<std::string> hidden_paths;
  Environment environment;
};

// Makes the root, owned by `owner`, and says what to mount in it. Of /etc it takes only what is on a list,
// since that is where a machine keeps its credentials. `data_dir` is hidden if it lies in a system folder.
Result<HostImage> make_host_root(const Path& root, uid_t owner, const SandboxNames& names,
                                 const HostSettings& settings, const Path& data_dir);

}  // namespace stoker
