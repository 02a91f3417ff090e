#pragma once

#include "core/control/state.h"

// An endpoint as the scheduler sees it: each replica, wanted or placed, is work with a rank.
namespace stoker::control {

// These fail for a spec whose replicas would wait for ever.
Result<> check_fits_a_node(const State& state, TenantId tenant, const EndpointSpec& spec);
Result<> check_fits_the_quota(const State& state, TenantId tenant, const EndpointSpec& spec);

// Has the revision wait for `count` more replicas, and ranks those and the ones that it has.
void claim(Step step, EndpointControl& control, const Revision& revision, int count);

// It has been placed, or is no longer needed.
void stop_wanting(State& state, EndpointControl& control, ReplicaId wanted);

// Tells a new scheduler of the replicas from before a restart.
void adopt_replicas(State& state, EndpointControl& control);

// Why the first of them is not placed.
std::string reason_of(const State& state, const Want& want, Time now);

}  // namespace stoker::control
