#pragma once

#include <string>

#include "roles/sim/outcome.h"

namespace stoker::sim {

// When each job and replica waited and ran.
std::string work_timeline(const Outcome& outcome);

// The GPUs that the busiest tenants held, over time.
std::string tenant_chart(const Outcome& outcome);

// "n1 (0,1), n2 (0: 1g.10gb at 3)"
std::string describe_places(const Stint& run);

}  // namespace stoker::sim
