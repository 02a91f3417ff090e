#pragma once

#include <string>
#include <vector>

#include "roles/sim/outcome.h"
#include "roles/sim/report.h"

namespace stoker::sim {

Report report_scenario(const Outcome& outcome);

// The report of `after`, led by how it differs from `before`.
Report report_added_nodes(const Outcome& before, const Outcome& after, const std::vector<std::string>& added);

}  // namespace stoker::sim
