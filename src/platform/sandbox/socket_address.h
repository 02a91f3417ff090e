#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

namespace stoker {

// An IPv4 or IPv6 address and a port, as system calls take them.
struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  static std::optional<SocketAddress> parse(const std::string& numeric_address, int port);

  int family() const { return storage.ss_family; }
  bool is_loopback() const;
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  bool operator==(const SocketAddress& other) const;
};

}  // namespace stoker
