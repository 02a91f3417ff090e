#pragma once

#include <string>
#include <vector>

#include "protocol/job_api.h"

// Jobs as people read them.
namespace stoker::cli {

// "train waits: needs 8 GPUs", "train runs on n1", "train failed: worker 1 exited with code 3"
std::string status_of(const api::JobView& job);

std::string describe(const std::vector<api::JobView>& jobs, Time now);
std::string describe(const api::JobView& job, Time now);
std::string describe(const api::Why& why, Time now);

}  // namespace stoker::cli
