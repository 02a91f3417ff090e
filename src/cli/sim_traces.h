#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/sim_output.h"
#include "roles/sim/packing.h"
#include "roles/sim/replay.h"

namespace stoker::cli {

struct SimPackOptions : SimOptions {
  Path nodes;
  Path pods;
  Path placements;
  std::optional<sim::PackPolicy> policy;
  int seeds = 10;
  bool no_repeat = false;
};

struct SimJobsOptions : SimOptions {
  std::vector<std::string> traces;
  sim::ReplayCluster cluster;
  std::optional<MilliGpu> quota;
  std::optional<sim::ReplayPolicy> policy;
};

Result<> run_sim_pack(const SimPackOptions& options);
Result<> run_sim_jobs(const SimJobsOptions& options);

}  // namespace stoker::cli
