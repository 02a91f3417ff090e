#pragma once

#include "core/control/state.h"

// A revision's life: it starts one replica to prove itself, then serves or has failed, and is retired by the
// next.
namespace stoker::control {

// Adds a starting revision, in place of any other that has not started yet.
const Revision& add_revision(Step step, EndpointControl& control, EndpointSpec spec);

void promote(Step step, EndpointControl& control, RevisionId id);
void abandon(Step step, EndpointControl& control, RevisionId id, std::string reason);
void retire(Step step, EndpointControl& control, RevisionId id);

void drop_templates(Step step, const DropTemplate& drop);

// Lets go of the revisions that nothing refers to. They stay in the store.
void forget_old_revisions(State& state, EndpointControl& control);
void forget_revision(State& state, RevisionId id);

}  // namespace stoker::control
