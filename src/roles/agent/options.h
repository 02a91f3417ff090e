#pragma once

#include <optional>
#include <string>

#include "platform/os/file.h"

namespace stoker {

struct AgentOptions {
  Path data_dir;  // absolute, with no link in it
  std::string name;
  std::optional<std::string> gpus;
  std::optional<std::string> simulate_gpus;
  std::string sandbox_subnet;
};

}  // namespace stoker
