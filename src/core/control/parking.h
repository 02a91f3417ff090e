#pragma once

#include "core/control/state.h"

// A replica's rest: it is drained, parks, and later resumes or is stopped.
namespace stoker::control {

constexpr Duration kLongestParked = 24h;
// Keepers have shorter deadlines of their own. This one is for a keeper that is stuck, or too old to park.
constexpr Duration kLongestParking = 15min;
constexpr Duration kLongestWaitForRoom = 1min;

// Why a replica of this spec cannot be parked wherever it is, or on this node. Empty if it can.
std::string why_spec_cannot_park(const EndpointSpec& spec);
std::string why_node_cannot_park(const Node& node, const GpuRequest& request);

// Winds down a replica that nothing needs for now: into parking if it can be, and else to its end.
void put_aside(Step step, EndpointControl& control, Replica& replica);

// Parks the replicas that are drained and have room, and stops those that have been parked for too long.
// Returns when to look again.
std::optional<Time> review_parking(Step step, EndpointControl& control);

// How many of the `wanted` more replicas to ask for now. While one is on its way to being parked, only those
// that can resume: a new one would take the room that it leaves, and be far slower.
int wanted_while_parking(const State& state, const EndpointControl& control, RevisionId revision, int wanted);

// Its own first. None if it needs none, or its node has lost that one.
std::vector<std::string> gpus_to_resume_on(const State& state, const Replica& replica);

void became_parked(Step step, EndpointControl& control, Replica& replica, Bytes memory);

// For the applier alone, which has checked that there is room.
void resume_replica(Step step, ReplicaId wanted, ReplicaId parked, const sched::Placement& placement);

void became_awake(Step step, Replica& replica);
void parking_failed(Step step, EndpointControl& control, const Replica& replica, const Exit& exit);

// Gives the latest order to park or resume again, if it is not known to be done.
void repeat_parking_order(Step step, const Replica& replica);

// Tells the scheduler that it is parked, and where it could resume.
void offer_parked(State& state, const Replica& replica);

}  // namespace stoker::control
