#pragma once

#include <string>
#include <vector>

#include "core/model/gpu_health.h"

// What an agent keeps about its GPUs in its data folder, since no keeper and no driver remembers it.
namespace stoker {

struct GpuHealthRecord {
  std::string selection;              // the flags that chose `present`
  std::vector<std::string> present;   // at the last start
  std::vector<GpuFault> faults;       // that the server has not answered
  std::vector<std::string> suspects;  // quarantined, or released and not yet diagnosed
};

// A tenant whose bytes may be in a GPU's memory. With no id, it could be anyone.
struct GpuTrace {
  TenantId tenant;
  int positions = 0;  // a bit for each of MIG's memory slices

  bool operator==(const GpuTrace&) const = default;
};

struct GpuTraces {
  std::vector<GpuTrace> traces;
};

}  // namespace stoker
