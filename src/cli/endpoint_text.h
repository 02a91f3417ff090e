#pragma once

#include <string>
#include <vector>

#include "protocol/api.h"

// Endpoints as people read them.
namespace stoker::cli {

std::string describe(const ResourceRequest& resources);
std::string command_line_of(const Workload& workload);

// "fork in 42 ms (fork 2.0 ms, enter 40 ms)", and on a second line why no faster tier was used.
std::string describe(const StartReport& start);

std::string describe(const std::vector<api::EndpointView>& endpoints);
std::string describe(const api::EndpointView& endpoint, Time now);

}  // namespace stoker::cli
