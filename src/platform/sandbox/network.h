#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/id.h"
#include "base/result.h"
#include "platform/os/fd.h"

namespace stoker {

constexpr std::string_view kDefaultSandboxSubnet = "10.197.0.0/16";

// How the name of every sandbox's link starts, whichever instance made it.
constexpr std::string_view kSandboxLinkPrefix = "stk";

// `instance` is a few hex digits that tell one data folder's agent from another's on the same machine.
std::string link_prefix(std::string_view instance);
std::string link_name(std::string_view instance, SandboxId sandbox);

// Refuses text that is no IPv4 subnet with room for sandboxes, and a subnet that the machine already routes
// elsewhere.
Result<> check_sandbox_subnet(std::string_view subnet);

// Gives a network namespace a loopback that is up, and an eth0 with a default route: one end of a veth whose
// other end is `link` here. Takes an address in `subnet` that no other sandbox on this machine has, and
// returns it.
Result<std::string> connect_sandbox(const Fd& network_namespace, const std::string& link,
                                    std::string_view subnet);

// A link that is already gone is fine.
Result<> delete_link(const std::string& link);

// This machine's IPv4 addresses, each with the name of its link.
Result<std::map<std::string, std::string>> links_by_address();

// A TCP port that nothing on this machine has now.
Result<int> unused_port();

// A non-blocking socket that belongs to another network namespace. Safe on any thread.
Result<Fd> socket_in(const Fd& network_namespace, int family, int type);

}  // namespace stoker
