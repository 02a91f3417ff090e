#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace stoker::sched {

// How many requests there are of each size, in thousandths of a GPU.
using SizeCounts = std::map<std::int64_t, double>;

// For each gap from 0 to a whole GPU, the thousandths of a GPU that it would save if these requests were
// packed perfectly. A gap that takes only small requests saves nothing where they would fit other gaps
// anyway.
//
// These are the dual prices of the cutting-stock linear program (Gilmore and Gomory, 1961).
std::vector<double> gap_worth(const SizeCounts& counts);

}  // namespace stoker::sched
