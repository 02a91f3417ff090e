#pragma once

#include <vector>

#include "core/control/gpus.h"
#include "protocol/gpu_api.h"

namespace stoker::api {

// By node and index. Last come quarantined ones that no node has any more.
std::vector<GpuListing> gpu_listings(const control::State& state, Time now);

GpuListing gpu_listing(const control::State& state, const control::GpuPlace& place, Time now);

}  // namespace stoker::api
