#pragma once

#include <span>
#include <string>
#include <vector>

#include "protocol/scenario.h"
#include "roles/sim/outcome.h"

namespace stoker::sim {

// A line for each that is not met, which says where it is in the file and what happened instead.
std::vector<std::string> unmet(std::span<const scenario::Expectation> expectations, const Outcome& outcome);

}  // namespace stoker::sim
