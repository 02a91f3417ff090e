#pragma once

#include "core/control/state.h"

// A node's life: it connects and says what it runs, reports changes, and may lose touch.
namespace stoker::control {

// Makes the node known, or changes what is known of it, with what it holds.
void put_node(State& state, const Node& node, bool schedulable);

// `replicas` and `templates` are all that the node has. Any other replica of its has ended, and so has any
// other worker, unless its start never got there.
void node_connected(Step step, const Node& node, const std::vector<ReplicaStatus>& replicas,
                    const std::vector<Template>& templates, const std::vector<GpuFault>& faults = {});

// While it stays connected.
void node_changed(Step step, const Node& node);

// Its replicas get no calls, but they and its workers keep their allocations: they may well be running.
void node_disconnected(Step step, NodeId node);

// Has the node drop the files of a revision that will never run again.
void revision_reported(Step step, NodeId node, RevisionId revision);

void template_reported(Step step, NodeId node, const Template& status);
void template_gone(Step step, NodeId node, RevisionId revision);

}  // namespace stoker::control
