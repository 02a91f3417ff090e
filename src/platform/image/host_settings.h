#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "core/model/host_service.h"
#include "platform/os/file.h"
#include "platform/os/process.h"

namespace stoker {

// How this machine reaches the outside, in the form that sandboxes need to do the same.
struct HostSettings {
  // For every sandbox: proxies, and Hugging Face's endpoint and download settings, but never its token.
  Environment environment;
  // For builds alone, since they may hold passwords: pip's and uv's index settings, as uv's variables.
  Environment build_environment;
  std::vector<std::string> build_arguments;  // for `uv pip install`: the settings that have no variable
  std::vector<Path> build_folders;  // local folders of wheels that those name, to be mounted at the same path
  std::string certificates;         // the system's and every configured CA, in PEM
  std::string resolv_conf;          // for a sandbox
  // The lines of /etc/hosts that are not for loopback addresses, and those that a service's name needs.
  std::string hosts;
  // Those on loopback or link-local addresses, which a sandbox could not otherwise reach.
  std::vector<HostService> services;
  std::vector<HostService> build_services;  // that builds need besides those
};

// Reads `environment` and the configuration files below `root`, which is "/" outside tests. Sends nothing.
Result<HostSettings> read_host_settings(const Environment& environment, const Path& root);

}  // namespace stoker
