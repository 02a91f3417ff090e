#pragma once

#include <vector>

#include "core/sched/occupancy.h"

// Which of a node's GPUs a worker should have.
namespace stoker::sched {

// For each GPU that has room, the portion that the seeker would get. A slice is at the position that leaves
// the most other slices possible.
std::vector<GpuClaim> open_portions(const Space& space, const Seeker& seeker);

// The `count` of `open` with the best links between them; of equals, those whose loss hurts the rest least.
std::vector<GpuClaim> best_connected(const Space& space, const std::vector<GpuClaim>& open, int count);

// From 0, if no set of this size on the empty node would be better connected, to 1.
double link_shortfall(const Space& space, const std::vector<GpuClaim>& chosen);

// The `count` of `open` that leave room for the most workers like this one.
std::vector<GpuClaim> roomiest(const Space& space, const Seeker& seeker, std::vector<GpuClaim> open,
                               int count);

// How well this GPU is linked to the node's other unused ones.
int links_to_unused(const Space& space, std::size_t position);

// The compute of all the slices that could still be cut from this GPU, beside `cut`.
int slices_possible(const Gpu& gpu, SliceMask cut);

}  // namespace stoker::sched
