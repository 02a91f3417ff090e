#pragma once

#include "core/model/spec.h"
#include "protocol/document.h"

namespace stoker {

Result<EndpointSpec> read_endpoint_spec(const doc::Value& document);

// With every default filled in.
doc::Value write_endpoint_spec(EndpointSpec spec);

}  // namespace stoker
