#include "platform/sandbox/replica_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstring>

#include "platform/sandbox/network.h"
#include "platform/sandbox/socket_address.h"

namespace stoker {
namespace {

Result<SocketAddress> resolve(const ReplicaAddress& address) {
  if (address.port == 0) {
    sockaddr_un abstract{.sun_family = AF_UNIX};
    const std::size_t length = address.host.copy(abstract.sun_path + 1, sizeof abstract.sun_path - 1);
    SocketAddress resolved{.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length)};
    std::memcpy(&resolved.storage, &abstract, sizeof abstract);
    return resolved;
  }
  if (const std::optional<SocketAddress> parsed = SocketAddress::parse(address.host, address.port)) {
    return *parsed;
  }
  return fail(ErrorCode::Internal, "{:?} is not a numeric address", address.host);
}

}  // namespace

Result<Fd> connect_to_replica(const Fd& network_namespace, const ReplicaAddress& address) {
  const SocketAddress resolved = TRY(resolve(address));
  Fd socket = TRY(socket_in(network_namespace, resolved.family(), SOCK_STREAM));
  if (connect(socket.get(), resolved.get(), resolved.size) != 0 && errno != EINPROGRESS) {
    return fail_errno("connect to the replica");
  }
  return socket;
}

Result<Fd> listen_for_replica(const Fd& network_namespace, const ReplicaAddress& address) {
  const SocketAddress resolved = TRY(resolve(address));
  Fd socket = TRY(socket_in(network_namespace, resolved.family(), SOCK_STREAM));
  TRY(check_call(bind(socket.get(), resolved.get(), resolved.size), "bind the replica's socket"));
  TRY(check_call(listen(socket.get(), SOMAXCONN), "listen on the replica's socket"));
  return socket;
}

}  // namespace stoker
