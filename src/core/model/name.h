#pragma once

#include <cstddef>
#include <string_view>

#include "base/result.h"

namespace stoker {

constexpr std::size_t kMaxNameLength = 63;

// Names of tenants, endpoints and volumes go into URLs, host names and paths: lower-case letters, digits and
// inner hyphens.
Result<> check_name(std::string_view name);

// Also refuses the names that the gateway's own routes use.
Result<> check_tenant_name(std::string_view name);

}  // namespace stoker
