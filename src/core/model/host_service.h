#pragma once

#include <string>

namespace stoker {

// Something outside a sandbox that the node's settings point at: a resolver, a proxy or a package index.
struct HostService {
  std::string address;  // numeric, IPv4 or IPv6
  int port = 0;
  bool udp = false;  // as well as TCP

  auto operator<=>(const HostService&) const = default;
};

}  // namespace stoker
