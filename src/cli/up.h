#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "platform/os/file.h"
#include "platform/sandbox/network.h"

namespace stoker {

constexpr std::string_view kDefaultDataDir = "/var/lib/stoker";

struct UpOptions {
  Path data_dir{kDefaultDataDir};
  std::string listen = "127.0.0.1:7700";
  std::string gateway_listen = "127.0.0.1:7701";
  std::optional<std::string> gateway_url;
  std::optional<std::string> name;  // the machine's host name, if none
  std::optional<std::string> gpus;
  std::optional<std::string> simulate_gpus;
  std::string sandbox_subnet{kDefaultSandboxSubnet};
};

// Runs the server, the gateway and the agent in this process until SIGINT or SIGTERM.
Result<> run_up(const UpOptions& options);

}  // namespace stoker
