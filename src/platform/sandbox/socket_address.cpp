#include "platform/sandbox/socket_address.h"

#include <arpa/inet.h>

#include <cstring>

#include "platform/sandbox/subnet.h"

namespace stoker {

std::optional<SocketAddress> SocketAddress::parse(const std::string& numeric_address, int port) {
  SocketAddress parsed;
  sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 ipv6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  if (inet_pton(AF_INET, numeric_address.c_str(), &ipv4.sin_addr) == 1) {
    parsed.size = sizeof ipv4;
    std::memcpy(&parsed.storage, &ipv4, sizeof ipv4);
  } else if (inet_pton(AF_INET6, numeric_address.c_str(), &ipv6.sin6_addr) == 1) {
    parsed.size = sizeof ipv6;
    std::memcpy(&parsed.storage, &ipv6, sizeof ipv6);
  } else {
    return std::nullopt;
  }
  return parsed;
}

bool SocketAddress::is_loopback() const {
  if (family() == AF_INET) {
    return kLoopbackSubnet.contains(ntohl(reinterpret_cast<const sockaddr_in*>(&storage)->sin_addr.s_addr));
  }
  return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(&storage)->sin6_addr);
}

bool SocketAddress::operator==(const SocketAddress& other) const {
  return size == other.size && std::memcmp(get(), other.get(), size) == 0;
}

}  // namespace stoker
