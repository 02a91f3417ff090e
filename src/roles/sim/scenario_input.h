#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protocol/scenario.h"

namespace stoker::sim {

// With the GPU models of `--simulate-gpus`.
Result<scenario::Scenario> read_scenario(std::string_view bytes, std::string_view file);

// `text` is a count, an x, and a node to copy or its GPUs: 2xn1 or 2x8xH100-80GB. Gives the new nodes' names.
Result<std::vector<std::string>> add_nodes(scenario::Scenario& scenario, std::string_view text);

}  // namespace stoker::sim
