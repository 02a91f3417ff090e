#include "platform/os/packet_channel.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace stoker {
namespace {

constexpr std::size_t kMaxDescriptors = 4;
constexpr int kPacketsPerTurn = 64;

}  // namespace

struct PacketChannel::State : std::enable_shared_from_this<State> {
  State(EventLoop& loop, Fd fd, Handlers given)
      : socket(std::move(fd)), watch(loop, socket.get()), handlers(std::move(given)) {}

  // Whether there may be another.
  bool receive() {
    std::array<char, kMaxReceived> buffer;
    // With room for credentials alone, the kernel closes any descriptors that came too.
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
    iovec data{buffer.data(), buffer.size()};
    msghdr message{
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
    const ssize_t size = recvmsg(socket.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == EAGAIN) {
      return false;
    }
    // A peer that exits with packets unread resets the socket, but its own last words are still to come.
    if (size < 0 && (errno == EINTR || errno == ECONNRESET)) {
      return true;
    }
    const cmsghdr* header = size > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
    if (header == nullptr || header->cmsg_type != SCM_CREDENTIALS) {
      closed = true;
      handlers.on_closed();
      return false;
    }
    ucred sender{};
    std::memcpy(&sender, CMSG_DATA(header), sizeof sender);
    handlers.on_packet({buffer.data(), static_cast<std::size_t>(size)}, sender.pid);
    return true;
  }

  void drain() {
    const std::shared_ptr<State> self = shared_from_this();
    for (int i = 0; i < kPacketsPerTurn && !closed && receive(); ++i) {
    }
  }

  void wait() {
    watch.when_readable([this] {
      const std::shared_ptr<State> self = shared_from_this();
      drain();
      if (!closed) {
        wait();
      }
    });
  }

  Fd socket;
  Watch watch;
  Handlers handlers;
  bool closed = false;
};

Result<std::pair<Fd, Fd>> PacketChannel::make_sockets() {
  std::array<int, 2> ends{};
  TRY(check_call(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair"));
  std::pair sockets{Fd(ends[0]), Fd(ends[1])};
  const int on = 1;
  TRY(check_call(setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof on),
                 "ask for senders' credentials"));
  return sockets;
}

PacketChannel::PacketChannel(EventLoop& loop, Fd socket, Handlers handlers)
    : state_(std::make_shared<State>(loop, std::move(socket), std::move(handlers))) {
  state_->wait();
}

PacketChannel::~PacketChannel() {
  state_->closed = true;
}

Result<> PacketChannel::send(std::string_view packet, std::span<const int> descriptors) {
  CHECK(descriptors.size() <= kMaxDescriptors);
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> control{};
  iovec data{const_cast<char*>(packet.data()), packet.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  if (!descriptors.empty()) {
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  return check_call(sendmsg(state_->socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL),
                    "send to a process in the sandbox");
}

void PacketChannel::drain() {
  state_->drain();
}

}  // namespace stoker
