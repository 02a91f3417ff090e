#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/id.h"
#include "base/units.h"

namespace stoker::sched {

// Running work that holds GPUs which the waiting work could use.
struct Holding {
  TenantId tenant;
  std::string name;
  MilliGpu gpus;
  std::string why_it_stays;  // such as "within its tenant's quota"
};

// Its texts name no other tenant, and none of their work.
struct Explanation {
  // Waiting: "needs 16 H100 GPUs in one rack; rack b has 12 free". Running: why its nodes won.
  std::string summary;
  std::vector<std::string> nodes;  // for each kind of node, what rejected it
  std::vector<Holding> holders;    // the largest first, and only so many
  std::optional<Time> expected_start;
};

}  // namespace stoker::sched
