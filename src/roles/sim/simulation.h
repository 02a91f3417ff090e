#pragma once

#include "protocol/scenario.h"
#include "roles/sim/outcome.h"
#include "roles/sim/progress.h"

namespace stoker::sim {

constexpr std::size_t kMaxRuns = 2'000'000;

// Runs the production control plane on a virtual clock: to `until`, or else until nothing more happens.
Result<Outcome> run_scenario(const scenario::Scenario& scenario, const Progress& progress);

}  // namespace stoker::sim
