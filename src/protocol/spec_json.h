#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "core/model/spec.h"

namespace stoker {

// A spec as users write it, in JSON, with every default filled in. Reading it back gives an equal spec.
std::string spec_to_json(const EndpointSpec& spec);
std::string spec_to_json(const JobSpec& spec);

// Reads and checks one JSON spec, by the same rules as a spec file.
Result<EndpointSpec> spec_from_json(std::string_view text);
Result<JobSpec> job_spec_from_json(std::string_view text);

}  // namespace stoker
