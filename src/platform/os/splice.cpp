#include "platform/os/splice.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>

#include "platform/os/tcp.h"

namespace stoker {
namespace {

constexpr std::size_t kChunkBytes = 65536;
constexpr Duration kDeliveryPoll = 5ms;

}  // namespace

Splice::Splice(EventLoop& loop, Fd client, Fd service, Ending ending, Task on_end)
    : client_(loop, std::move(client)),
      service_(loop, std::move(service)),
      ending_(ending),
      last_words_deadline_(loop),
      delivery_poll_(loop),
      on_end_(std::move(on_end)) {
  send_without_delay(client_.fd);
  send_without_delay(service_.fd);
  wait_to_receive(outward_);
  wait_to_receive(inward_);
}

void Splice::wait_to_receive(Direction& direction) {
  direction.from.watch.when_readable([this, &direction] { receive(direction); });
}

void Splice::receive(Direction& direction) {
  std::array<char, kChunkBytes> chunk;
  const ssize_t count = recv(direction.from.fd.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
  if (count > 0) {
    pass_on(direction, {chunk.data(), static_cast<std::size_t>(count)});
  } else if (count == 0) {
    input_ended(direction);
  } else if (errno == EAGAIN) {
    wait_to_receive(direction);
  } else {
    failed(direction.from, direction);
  }
}

void Splice::pass_on(Direction& direction, std::string_view data) {
  const ssize_t count = send(direction.to.fd.get(), data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN) {
    failed(direction.to, direction);
    return;
  }
  direction.unsent = std::string(data.substr(count < 0 ? 0 : static_cast<std::size_t>(count)));
  if (direction.unsent.empty()) {
    wait_to_receive(direction);
  } else {
    direction.to.watch.when_writable([this, &direction] { pass_on(direction, direction.unsent); });
  }
}

void Splice::input_ended(Direction& direction) {
  direction.ended = true;
  if (last_words_deadline_.pending() && inward_.ended) {
    abort_once_delivered();
    return;
  }
  shutdown(direction.to.fd.get(), SHUT_WR);
  if (outward_.ended && (inward_.ended || ending_ == Ending::Client)) {
    end();
  }
}

void Splice::failed(const WatchedSocket& socket, Direction& direction) {
  if (&socket == &client_) {
    abort();
    return;
  }
  direction.ended = true;
  if (!last_words_deadline_.pending()) {
    last_words_deadline_.after(kLastWordsLimit, [this] { abort(); });
  }
  if (inward_.ended) {
    abort_once_delivered();
  }
}

// A reset throws away whatever the kernel has still to send, and no event says when that is nothing.
void Splice::abort_once_delivered() {
  int undelivered = 0;
  if (ioctl(client_.fd.get(), SIOCOUTQ, &undelivered) == 0 && undelivered > 0) {
    delivery_poll_.after(kDeliveryPoll, [this] { abort_once_delivered(); });
  } else {
    abort();
  }
}

void Splice::abort() {
  reset_on_close(client_.fd);
  reset_on_close(service_.fd);
  end();
}

void Splice::end() {
  if (on_end_) {
    std::exchange(on_end_, nullptr)();
  }
}

Result<> check_connected(const Fd& socket) {
  int error = 0;
  socklen_t size = sizeof error;
  TRY(check_call(getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size), "connect"));
  if (error != 0) {
    return errno_failure(error, "connect");
  }
  return {};
}

}  // namespace stoker
