#pragma once

#include <string>
#include <vector>

#include "cli/sim_output.h"

namespace stoker::cli {

struct SimScenarioOptions : SimOptions {
  Path file;
  std::vector<std::string> add_nodes;
};

struct SimExportOptions {
  bool json = false;
};

Result<> run_sim_scenario(const SimScenarioOptions& options);
Result<> run_sim_export(const SimExportOptions& options);

}  // namespace stoker::cli
