#pragma once

#include <string>
#include <vector>

#include "protocol/gpu_api.h"

// GPUs as people read them. A figure that is not known is "-".
namespace stoker::cli {

std::string name_of(const api::GpuListing& gpu);  // NODE:INDEX, or its UUID if the node no longer has it
std::string state_of(const api::GpuListing& gpu);
std::string reason_and_next_step(const api::GpuListing& gpu);  // of one that is quarantined
std::string part_of(Bytes part, Bytes whole);

std::string describe(const std::vector<api::GpuListing>& gpus);
std::string describe(const api::GpuListing& gpu, Time now);

}  // namespace stoker::cli
