#pragma once

#include "core/control/state.h"

// A GPU's life: it is read, may be strained for a while, and is quarantined until it is released.
namespace stoker::control {

struct GpuPlace {
  NodeId node;
  std::string uuid;
};

const Gpu* gpu_in(const Node& node, const std::string& uuid);  // null if it has no such GPU

// By UUID, by the start of one, or as NODE:INDEX. A quarantined one is found even if its node has lost it.
Result<GpuPlace> find_gpu(const State& state, std::string_view name);

// Why placement avoids it, in a word or two. Empty if it does not.
std::string strain_of(const State& state, NodeId node, const std::string& uuid);

void gpu_readings_reported(Step step, NodeId node, GpuReadings readings);
void gpu_fault_reported(Step step, NodeId node, const GpuFault& fault);

// Its work moves. Both may be repeated, and the first reason stands.
void quarantine_gpu(Step step, const GpuPlace& gpu, std::string reason);
void release_gpu(Step step, const GpuPlace& gpu);

Result<> inject_gpu_fault(Step step, NodeId node, const InjectGpuFault& fault);

// Of the GPUs that it has or had.
std::vector<std::string> quarantined_on(const State& state, const Node& node);

// Tells a connected node what it may do with its GPUs.
void send_gpu_orders(Step step, NodeId node);

}  // namespace stoker::control
