#pragma once

#include "core/control/state.h"

// The host memory of a node's parked replicas. Most replicas reserve less than they use, so parked ones get
// only a part of the node, and those that save the least start time for each byte go first.
namespace stoker::control {

Bytes parking_budget(const Node& node);

std::vector<Replica*> parked_on(State& state, NodeId node);

struct ParkingRoom {
  Bytes free;
  bool is_coming = false;  // what was needed will be free once some that are stopping have ended
};

// Stops parked replicas that nobody waits for and that are worth less than `replica`, if that would free what
// it needs.
ParkingRoom make_parking_room(Step step, const Replica& replica, Bytes needed);

void keep_parked_in_budget(Step step, NodeId node);

// Memory has come free there, for which some replica may be waiting.
void review_those_to_park_on(State& state, NodeId node);

}  // namespace stoker::control
