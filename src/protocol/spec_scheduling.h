#pragma once

#include <cstddef>

#include "core/model/scheduling.h"
#include "protocol/fields.h"

namespace stoker {

// Those that endpoints and jobs both have.
doc::Fields scheduling_fields(SchedulingPolicy& policy);

doc::Format<Topology> topology_format();

// One name or a list of them, each kept once.
doc::Format<std::vector<std::string>> name_list(doc::TextCheck check, std::size_t most);

}  // namespace stoker
