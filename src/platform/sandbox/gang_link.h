#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "core/model/gang_network.h"
#include "platform/os/fd.h"
#include "platform/sandbox/subnet.h"

// A gang's private network. Each worker has a VXLAN link whose UDP socket stays on its node, and which knows
// the gang's other workers and nobody else. All is derived from the gang's key and the ranks, so nothing is
// allocated, and nothing outlives the worker's network namespace.
namespace stoker {

constexpr std::string_view kGangLink = "gang0";

// Not VXLAN's usual port, which another overlay on the node may have.
constexpr int kGangTunnelPort = 4793;

// In the reserved 240.0.0.0/4, so that it hides nothing that a worker might need to reach.
constexpr Subnet kGangSubnet{0xf0530000, 19};

std::string gang_address(int rank);

// Gives a network namespace its link to the gang. The others may join before or after.
Result<> join_gang(const Fd& network_namespace, const GangNetwork& gang);

}  // namespace stoker
