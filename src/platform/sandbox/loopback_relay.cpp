#include "platform/sandbox/loopback_relay.h"

#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>

#include "platform/os/log.h"
#include "platform/os/splice.h"
#include "platform/os/tcp.h"
#include "platform/sandbox/network.h"
#include "platform/sandbox/socket_address.h"

namespace stoker {
namespace {

constexpr std::size_t kChunkBytes = 65536;  // holds any datagram
constexpr Duration kConnectTimeout = 10s;
constexpr Duration kUdpFlowLifetime = 30s;
constexpr Duration kAcceptRetryDelay = 100ms;

using Chunk = std::array<char, kChunkBytes>;

void turn_on(const Fd& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

// No descriptor if it failed at once.
Fd begin_connecting(const SocketAddress& address, int type) {
  Fd made(socket(address.family(), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (made && connect(made.get(), address.get(), address.size) != 0 && errno != EINPROGRESS) {
    made.reset();
  }
  return made;
}

class Connection {
 public:
  Connection(EventLoop& loop, Fd client, Fd service)
      : loop_(loop), client_(std::move(client)), service_(std::move(service)), connect_timer_(loop) {}

  // `on_end` may destroy the connection.
  void start(Task on_end) {
    on_end_ = std::move(on_end);
    connect_timer_.after(kConnectTimeout, [this] { abort(); });
    connecting_.emplace(loop_, service_.get());
    connecting_->when_writable([this] { on_connected(); });
  }

 private:
  void on_connected() {
    connect_timer_.cancel();
    connecting_.reset();
    if (!check_connected(service_)) {
      abort();
      return;
    }
    splice_.emplace(loop_, std::move(client_), std::move(service_), Splice::Ending::BothSides,
                    std::move(on_end_));
  }

  void abort() {
    reset_on_close(client_);
    std::exchange(on_end_, nullptr)();
  }

  EventLoop& loop_;
  Fd client_;
  Fd service_;
  std::optional<Watch> connecting_;
  Timer connect_timer_;
  std::optional<Splice> splice_;
  Task on_end_;
};

class TcpRelay {
 public:
  TcpRelay(EventLoop& loop, Fd listener, const SocketAddress& service)
      : loop_(loop), listener_(loop, std::move(listener)), service_(service), retry_timer_(loop) {
    wait_for_client();
  }

 private:
  void wait_for_client() {
    listener_.watch.when_readable([this] { accept_client(); });
  }

  void accept_client() {
    Fd client(accept4(listener_.fd.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (client) {
      relay(std::move(client));
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
      // Out of descriptors or memory. The listener stays readable, so waiting on it would spin.
      retry_timer_.after(kAcceptRetryDelay, [this] { accept_client(); });
      return;
    }
    wait_for_client();
  }

  void relay(Fd client) {
    const bool has_room = connections_.size() < LoopbackRelay::kMaxConnections;
    Fd service = has_room ? begin_connecting(service_, SOCK_STREAM) : Fd();
    if (!service) {
      reset_on_close(client);
      return;
    }
    const auto added = connections_.emplace(connections_.end(), loop_, std::move(client), std::move(service));
    added->start([this, added] { connections_.erase(added); });
  }

  EventLoop& loop_;
  WatchedSocket listener_;
  SocketAddress service_;
  Timer retry_timer_;
  std::list<Connection> connections_;
};

// A datagram that cannot be passed on at once is dropped, as the network might drop it.
class UdpRelay {
 public:
  UdpRelay(EventLoop& loop, Fd socket, const SocketAddress& service)
      : loop_(loop), inside_(loop, std::move(socket)), service_(service) {
    wait_for_request();
  }

 private:
  // Each client has a socket of its own to the service, which tells whose a reply is.
  struct Flow {
    Flow(EventLoop& loop, Fd socket, const SocketAddress& address)
        : outside(loop, std::move(socket)), client(address), expiry(loop) {}

    WatchedSocket outside;
    SocketAddress client;
    Timer expiry;
  };
  using Flows = std::list<Flow>;

  void wait_for_request() {
    inside_.watch.when_readable([this] {
      pass_request();
      wait_for_request();
    });
  }

  void pass_request() {
    Chunk chunk;
    SocketAddress client;
    const ssize_t count =
        recvfrom(inside_.fd.get(), chunk.data(), chunk.size(), 0, client.get(), &client.size);
    if (count < 0) {
      return;
    }
    const auto flow = flow_for(client);
    if (flow != flows_.end()) {
      send(flow->outside.fd.get(), chunk.data(), static_cast<std::size_t>(count), 0);
      renew(flow);
    }
  }

  Flows::iterator flow_for(const SocketAddress& client) {
    const auto known = std::ranges::find(flows_, client, &Flow::client);
    if (known != flows_.end()) {
      return known;
    }
    if (flows_.size() == LoopbackRelay::kMaxUdpFlows) {
      flows_.pop_front();
    }
    Fd socket = begin_connecting(service_, SOCK_DGRAM);
    if (!socket) {
      return flows_.end();
    }
    const auto flow = flows_.emplace(flows_.end(), loop_, std::move(socket), client);
    wait_for_reply(flow);
    return flow;
  }

  void wait_for_reply(Flows::iterator flow) {
    flow->outside.watch.when_readable([this, flow] {
      Chunk chunk;
      const ssize_t count = recv(flow->outside.fd.get(), chunk.data(), chunk.size(), 0);
      if (count >= 0) {
        sendto(inside_.fd.get(), chunk.data(), static_cast<std::size_t>(count), 0, flow->client.get(),
               flow->client.size);
        renew(flow);
      }
      wait_for_reply(flow);
    });
  }

  void renew(Flows::iterator flow) {
    flows_.splice(flows_.end(), flows_, flow);
    flow->expiry.after(kUdpFlowLifetime, [this, flow] { flows_.erase(flow); });
  }

  EventLoop& loop_;
  WatchedSocket inside_;
  SocketAddress service_;
  Flows flows_;  // the one longest unused is first
};

Result<Fd> listen_in(const Fd& network_namespace, const SocketAddress& address, int type) {
  Fd socket = TRY(socket_in(network_namespace, address.family(), type));
  if (type == SOCK_STREAM) {
    turn_on(socket, SOL_SOCKET, SO_REUSEADDR);
  }
  TRY(check_call(bind(socket.get(), address.get(), address.size), "bind"));
  TRY(check_call(type == SOCK_STREAM ? listen(socket.get(), SOMAXCONN) : 0, "listen"));
  return socket;
}

}  // namespace

struct LoopbackRelay::State {
  std::list<TcpRelay> tcp;
  std::list<UdpRelay> udp;

  Result<> add(EventLoop& loop, const Fd& network_namespace, const SocketAddress& address, bool with_udp) {
    Fd listener = TRY(listen_in(network_namespace, address, SOCK_STREAM));
    tcp.emplace_back(loop, std::move(listener), address);
    if (with_udp) {
      Fd socket = TRY(listen_in(network_namespace, address, SOCK_DGRAM));
      udp.emplace_back(loop, std::move(socket), address);
    }
    return {};
  }
};

Result<std::unique_ptr<LoopbackRelay>> LoopbackRelay::start(EventLoop& loop, const Fd& network_namespace,
                                                            const std::vector<HostService>& services) {
  std::map<std::pair<std::string, int>, bool> wants_udp;
  for (const HostService& service : services) {
    wants_udp[{service.address, service.port}] |= service.udp;
  }
  auto state = std::make_shared<State>();
  for (const auto& [place, with_udp] : wants_udp) {
    const auto& [host, port] = place;
    const std::optional<SocketAddress> address = SocketAddress::parse(host, port);
    if (!address || !address->is_loopback()) {
      continue;
    }
    const Result<> added = state->add(loop, network_namespace, *address, with_udp)
                               .context(fmt::format("cannot relay port {} of {} into a sandbox", port, host));
    // resolv.conf often lists ::1 on machines that have IPv6 turned off.
    if (!added && address->family() != AF_INET6) {
      return Failure(added.error());
    }
    log::if_failed(added);
  }
  return std::unique_ptr<LoopbackRelay>(new LoopbackRelay(std::move(state)));
}

LoopbackRelay::LoopbackRelay(std::shared_ptr<State> state) : state_(std::move(state)) {}
LoopbackRelay::~LoopbackRelay() = default;

}  // namespace stoker
