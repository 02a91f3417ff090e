#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "core/model/host_service.h"

namespace stoker {

// Lets this instance's sandboxes reach the outside through NAT, but not each other, nor link-local addresses
// other than `allowed`. Nothing outside, not even this machine, can open a connection to one. It replaces an
// earlier run's rules atomically.
Result<> install_firewall(std::string_view instance, std::string_view subnet,
                          const std::vector<HostService>& allowed);

Result<> remove_firewall(std::string_view instance);

// What `install_firewall` gives to nft.
Result<std::string> firewall_rules(std::string_view instance, std::string_view subnet,
                                   const std::vector<HostService>& allowed);

}  // namespace stoker
