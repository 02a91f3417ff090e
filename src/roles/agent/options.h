#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/model/node.h"
#include "platform/os/file.h"

namespace stoker {

struct AgentOptions {
  Path data_dir;  // absolute, with no link in it
  std::string name;
  std::optional<std::string> gpus;
  std::optional<std::string> simulate_gpus;
  std::string sandbox_subnet;
  std::string pool{kDefaultPool};
  std::map<std::string, std::string> labels;
  std::string address;  // IPv4, at which other nodes reach this one
};

}  // namespace stoker
