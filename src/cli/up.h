#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "core/model/node.h"
#include "platform/os/file.h"
#include "platform/sandbox/network.h"

// The commands that run Stoker's roles, each until SIGINT or SIGTERM.
namespace stoker {

constexpr std::string_view kDefaultDataDir = "/var/lib/stoker";

struct ListenFlags {
  std::string api = "127.0.0.1:7700";
  std::string gateway = "127.0.0.1:7701";
  std::optional<std::string> gateway_url;
};

struct NodeFlags {
  std::optional<std::string> name;  // the machine's host name, if none
  std::optional<std::string> gpus;
  std::optional<std::string> simulate_gpus;
  std::string sandbox_subnet{kDefaultSandboxSubnet};
  std::string pool{kDefaultPool};
  std::vector<std::string> labels;  // KEY=VALUE
  std::optional<std::string> address;
};

struct ServerOptions {
  Path data_dir{kDefaultDataDir};
  ListenFlags listen;
};

struct UpOptions {
  Path data_dir{kDefaultDataDir};
  ListenFlags listen;
  NodeFlags node;
};

struct AgentCommandOptions {
  Path data_dir{kDefaultDataDir};
  std::string servers;  // joined by commas
  std::optional<std::string> token;
  NodeFlags node;
};

Result<> run_up(const UpOptions& options);
Result<> run_server(const ServerOptions& options);
Result<> run_agent(const AgentCommandOptions& options);

}  // namespace stoker
