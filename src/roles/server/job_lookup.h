#pragma once

#include <string>

#include "core/model/job.h"
#include "roles/server/services.h"

namespace stoker::api {

// By an id, by a name, which means the latest job of that name, or by either and an index, as in sweep.3.
Result<Job> find_job(Services& services, TenantId tenant, const std::string& text);

}  // namespace stoker::api
