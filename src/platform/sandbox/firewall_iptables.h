#pragma once

#include <string_view>

#include "base/result.h"

// A packet must pass every table on its hook, so our own cannot overrule the one in which Docker or ufw drops
// whatever is forwarded. These add and remove exceptions there, for the links whose names start with
// `prefix`.
namespace stoker {

// Does nothing where iptables is absent or lets such packets through, or if the exceptions are there.
Result<> allow_in_iptables(std::string_view prefix);

Result<> remove_from_iptables(std::string_view prefix);

}  // namespace stoker
