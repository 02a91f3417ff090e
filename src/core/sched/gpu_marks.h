#pragma once

#include <string>
#include <vector>

namespace stoker::sched {

// A node's GPUs that are not as good as the others, by UUID.
struct GpuMarks {
  std::vector<std::string> quarantined;  // nothing is placed on these
  std::vector<std::string> strained;     // throttling or saturated, so these are the last choice

  bool operator==(const GpuMarks&) const = default;
};

}  // namespace stoker::sched
