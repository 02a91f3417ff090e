#include "platform/os/line_stream.h"

#include <sys/socket.h>

#include <array>

#include "platform/os/tcp.h"

namespace stoker {

struct LineStream::State : std::enable_shared_from_this<State> {
  State(EventLoop& loop, Fd fd, Handlers given)
      : socket(std::move(fd)), watch(loop, socket.get()), handlers(std::move(given)) {}

  void read() {
    const std::shared_ptr<State> self = shared_from_this();
    std::array<char, 65536> buffer;
    const ssize_t count = recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR) ||
        std::ssize(received) > kMaxLine.value) {
      note_error(count < 0 ? errno : 0);
      handlers.on_closed();
      return;
    }
    std::size_t end = received.size();
    received.append(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    std::size_t start = 0;
    while (!abandoned && (end = received.find('\n', end)) != std::string::npos) {
      handlers.on_line(std::string_view(received).substr(start, end - start));
      start = ++end;
    }
    received.erase(0, start);
    watch.when_readable([this] { read(); });
  }

  void write() {
    const ssize_t count = ::send(socket.get(), unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
      note_error(errno);
      unsent.clear();  // the reader finds out, after what the peer had still to say
      return;
    }
    unsent.erase(0, static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (!unsent.empty()) {
      watch.when_writable([this] { write(); });
    }
  }

  // When a timeout follows an unanswered ARP request or an ICMP message, the kernel gives that as the cause.
  void note_error(int error) {
    fell_silent = fell_silent || error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH;
  }

  Fd socket;
  Watch watch;
  Handlers handlers;
  std::string received;
  std::string unsent;
  bool abandoned = false;
  bool fell_silent = false;
};

LineStream::LineStream(EventLoop& loop, Fd socket, Handlers handlers)
    : state_(std::make_shared<State>(loop, std::move(socket), std::move(handlers))) {
  send_without_delay(state_->socket);
  state_->watch.when_readable([state = state_.get()] { state->read(); });
}

LineStream::~LineStream() {
  state_->abandoned = true;
}

bool LineStream::peer_fell_silent() const {
  return state_->fell_silent;
}

void LineStream::send(std::string_view line) {
  if (std::ssize(state_->unsent) > kMaxUnsent.value) {
    shutdown(state_->socket.get(), SHUT_RDWR);
    return;
  }
  const bool writing = !state_->unsent.empty();
  state_->unsent.append(line).push_back('\n');
  if (!writing) {
    state_->write();
  }
}

}  // namespace stoker
