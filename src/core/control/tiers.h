#pragma once

#include "core/control/state.h"

namespace stoker::control {

struct TierStanding {
  Tier tier = Tier::Fresh;
  bool usable = false;
  std::string reason;  // why not; or what is worth knowing of one that is usable
};

// For the revision that serves, or else the latest; from the fastest tier to the slowest.
std::vector<TierStanding> tiers_of(const State& state, const EndpointControl& control, Time now);

// What the next call would get, if there is room for it.
Tier next_tier(const State& state, const EndpointControl& control);

// Empty if it can.
std::string why_it_cannot_park(const State& state, const EndpointControl& control, Time now);

}  // namespace stoker::control
