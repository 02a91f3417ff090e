#pragma once

#include <cstdint>
#include <string>

#include "core/model/job.h"
#include "roles/server/services.h"

namespace stoker::api {

// What a name that is not found might have meant.
enum class Sought : std::uint8_t { Job, EndpointOrJob };

// By an id, by a name, which means the latest job of that name, or by either and an index, as in sweep.3.
Result<Job> find_job(Services& services, TenantId tenant, const std::string& text,
                     Sought sought = Sought::Job);

}  // namespace stoker::api
