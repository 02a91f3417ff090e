#include <sys/socket.h>

#include <array>
#include <cstring>

#include "platform/http/inbound.h"
#include "platform/os/log.h"
#include "platform/os/tcp.h"
#include "protocol/api.h"

namespace stoker::http {
namespace {

constexpr int kMaxAcceptsPerTurn = 64;
constexpr Duration kAcceptPause = 50ms;

void turn_away(const Fd& socket, std::size_t limit) {
  const std::string body = api::error_json(
      "too_many_connections",
      fmt::format("the server has its limit of {} connections open; try again shortly", limit));
  const std::string response = fmt::format(
      "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nContent-Length: {}\r\n"
      "Retry-After: 1\r\nConnection: close\r\n\r\n{}",
      body.size(), body);
  send(socket.get(), response.data(), response.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  // Closing over an unread request would reset the connection.
  std::array<char, 4096> request{};
  recv(socket.get(), request.data(), request.size(), MSG_DONTWAIT);
}

}  // namespace

Acceptor::Acceptor(Poller& poller, Fd listener, const ClientLimits& limits, Factory factory)
    : Actor(poller), listener_(*this, std::move(listener)), limits_(limits), factory_(std::move(factory)) {}

Acceptor::~Acceptor() = default;

void Acceptor::advance() {
  if (draining_) {
    if (connections_.empty() && drained_) {
      std::exchange(drained_, nullptr)();
    }
    return;
  }
  for (int count = 0; count < kMaxAcceptsPerTurn; ++count) {
    Fd socket(accept4(listener_.descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket) {
      admit(std::move(socket));
    } else if (errno == EAGAIN) {
      failing_ = false;
      return;
    } else if (errno != ECONNABORTED) {
      // Out of descriptors or memory. Clients wait in the backlog, and no event will say when that is over.
      if (!std::exchange(failing_, true)) {
        log::warning("cannot accept connections for now: {}", std::strerror(errno));
      }
      wake_at(poller().time() + kAcceptPause);
      return;
    }
  }
  wake();
}

void Acceptor::admit(Fd socket) {
  if (connections_.size() >= limits_.max_connections) {
    turn_away(socket, limits_.max_connections);
    return;
  }
  send_without_delay(socket);
  std::unique_ptr<Inbound> connection = factory_(*this, std::move(socket));
  Inbound* key = connection.get();
  connections_.emplace(key, std::move(connection));
}

void Acceptor::remove(Inbound& connection) {
  connections_.erase(&connection);
  if (draining_) {
    wake();
  }
}

void Acceptor::drain(Task done) {
  draining_ = true;
  drained_ = std::move(done);
  listener_.release();
  wake_all();
  wake();
}

void Acceptor::wake_all() {
  for (const auto& [connection, owned] : connections_) {
    connection->wake();
  }
}

void Acceptor::close_all() {
  connections_.clear();
  wake();
}

}  // namespace stoker::http
