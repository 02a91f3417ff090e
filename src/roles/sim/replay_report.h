#pragma once

#include <array>
#include <string_view>

#include "roles/sim/replay.h"
#include "roles/sim/report.h"

namespace stoker::sim {

constexpr std::array<std::string_view, 3> kReplayPolicyNames{"stoker", "fifo",
                                                             "backfill"};  // as in the enumeration

// `results` has one for each policy that ran.
Report report_replay(const ReplaySetup& setup, const std::vector<ReplayResult>& results);

}  // namespace stoker::sim
