#include "platform/http/stream.h"

#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "platform/os/tcp.h"

namespace stoker::http {
namespace {

constexpr std::uint32_t kReadEvents = EPOLLIN | EPOLLRDHUP | EPOLLET;

}  // namespace

Stream::Stream(Actor& owner, Fd socket)
    : poller_(owner.poller()), owner_(&owner), socket_(std::move(socket)) {
  subscribe(EPOLL_CTL_ADD, kReadEvents);
}

Fd Stream::release() {
  // Closing is not enough: a child between fork and exec keeps the registration alive.
  if (socket_) {
    epoll_ctl(poller_.epoll_.get(), EPOLL_CTL_DEL, socket_.get(), nullptr);
  }
  return std::move(socket_);
}

void Stream::subscribe(int operation, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.ptr = this}};
  if (epoll_ctl(poller_.epoll_.get(), operation, socket_.get(), &event) != 0) {
    note_error(errno);
    input_ended_ = true;
    output_failed_ = true;
    owner_->wake();
  }
}

void Stream::note(std::uint32_t events) {
  dead_ = dead_ || (events & (EPOLLERR | EPOLLHUP)) != 0;
  hung_up_ = hung_up_ || dead_ || (events & EPOLLRDHUP) != 0;
  readable_ = !input_ended_ && (readable_ || hung_up_ || (events & EPOLLIN) != 0);
  writable_ = writable_ || dead_ || (events & EPOLLOUT) != 0;
  owner_->wake();
}

void Stream::note_error(int error) {
  if (error_ == 0) {
    error_ = error;
  }
  hung_up_ = true;
  dead_ = true;
}

bool Stream::receive(std::size_t limit) {
  if (!readable_) {
    return false;
  }
  limit = std::min(limit, kMaxRead);
  const ssize_t count = recv(socket_.get(), poller_.scratch_.get(), limit, MSG_DONTWAIT);
  if (count > 0) {
    input.append(std::string_view(poller_.scratch_.get(), static_cast<std::size_t>(count)));
    // A short read emptied the socket, so the next byte brings an event. An end that has come will not.
    readable_ = static_cast<std::size_t>(count) == limit || hung_up_;
    return true;
  }
  readable_ = false;
  if (count < 0 && errno == EAGAIN) {
    return false;
  }
  if (count < 0) {
    note_error(errno);
  }
  hung_up_ = true;
  input_ended_ = true;
  return false;
}

bool Stream::send() {
  if (output_failed_) {
    output.clear();
  }
  if (output.empty() || !writable_) {
    return false;
  }
  const ssize_t count =
      ::send(socket_.get(), output.view().data(), output.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN) {
    note_error(errno);
    output_failed_ = true;
    output.clear();
    readable_ = !input_ended_;  // the peer may have answered before it closed
    return false;
  }
  const auto sent = static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  output.consume(sent);
  bytes_sent_ += sent;
  writable_ = output.empty();
  // Asked for late, because a Unix socket would otherwise wake us each time that its peer reads.
  if (!writable_ && !std::exchange(watches_writes_, true)) {
    subscribe(EPOLL_CTL_MOD, kReadEvents | EPOLLOUT);
  }
  return count > 0;
}

bool Stream::closed_before(std::size_t count) const {
  if (count == 0) {
    return true;
  }
  // TCP's FIN acknowledges all that its sender had got. A reset proves nothing, nor does a Unix socket.
  int protocol = 0;
  socklen_t size = sizeof protocol;
  int unacknowledged = 0;
  return input_ended_ && (error_ == 0 || error_ == EPIPE) &&
         getsockopt(socket_.get(), SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 &&
         protocol == IPPROTO_TCP && ioctl(socket_.get(), SIOCOUTQ, &unacknowledged) == 0 &&
         std::cmp_greater_equal(unacknowledged, count);
}

void Stream::end_output() {
  if (!std::exchange(output_ended_, true)) {
    shutdown(socket_.get(), SHUT_WR);
  }
}

void Stream::reset_on_close() {
  stoker::reset_on_close(socket_);
}

std::string peer_address(int socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  if (getpeername(socket, address, &size) != 0 || storage.ss_family == AF_UNIX ||
      getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return "unknown";
  }
  return host.data();
}

}  // namespace stoker::http
