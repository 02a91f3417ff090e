#pragma once

#include <array>
#include <string_view>

#include "roles/sim/packing.h"
#include "roles/sim/report.h"

namespace stoker::sim {

constexpr std::array<std::string_view, 3> kPackPolicyNames{"stoker", "fgd",
                                                           "best-fit"};  // as in the enumeration

Report report_packing(const PackSetup& setup, const PackResult& result);

}  // namespace stoker::sim
