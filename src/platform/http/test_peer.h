#pragma once

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <future>
#include <stdexcept>
#include <string>
#include <thread>

#include "base/text.h"
#include "platform/http/listener.h"
#include "platform/os/event_loop.h"

// For tests that play the far end of a real connection, one step after another.
namespace stoker::http::test {

constexpr int kPatienceMs = 20'000;

inline bool is_ready(int socket, short events, int timeout_ms) {
  pollfd wanted{.fd = socket, .events = events};
  return poll(&wanted, 1, timeout_ms) > 0;
}

inline void await(int socket, short events) {
  if (!is_ready(socket, events, kPatienceMs)) {
    throw std::runtime_error("the other end did nothing");
  }
}

// The socket is non-blocking, and may still be connecting.
inline Fd connect_to(std::string_view url) {
  const auto port = static_cast<std::uint16_t>(parse_integer(url.substr(url.rfind(':') + 1)).value());
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  CHECK(connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
        errno == EINPROGRESS);
  return fd;
}

struct Message {
  std::string head;
  std::string body;

  int status() const { return std::stoi(head.substr(head.find(' '))); }
  std::string first_line() const { return head.substr(0, head.find('\r')); }

  // Every value, joined by bars. Empty if there is none.
  std::string header(std::string_view name) const {
    std::string values;
    for (const std::string_view line : split(head, '\n')) {
      if (const auto [key, value] = cut(line, ':'); to_lower(key) == to_lower(name)) {
        values += (values.empty() ? "" : "|") + std::string(trim(value));
      }
    }
    return values;
  }
};

// Its waits throw if they last for `kPatienceMs`.
class Peer {
 public:
  explicit Peer(Fd socket) : socket_(std::move(socket)) {}
  explicit Peer(std::string_view url) : socket_(connect_to(url)) {}

  static Peer accept(const Listener& listener) {
    await(listener.socket.get(), POLLIN);
    return Peer(Fd(accept4(listener.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)));
  }

  int descriptor() const { return socket_.get(); }
  void close() { socket_.reset(); }
  bool was_reset() const { return reset_; }

  void write(std::string_view text) {
    while (!text.empty()) {
      await(socket_.get(), POLLOUT);
      text.remove_prefix(write_some(text));
    }
  }

  std::size_t write_some(std::string_view text) {
    const ssize_t count = send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) {
      throw std::runtime_error("the other end has closed");
    }
    return static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }

  std::string read(std::size_t count) {
    while (input_.size() < count) {
      receive_or_throw();
    }
    std::string text = input_.substr(0, count);
    input_.erase(0, count);
    return text;
  }

  std::string read_through(std::string_view end) {
    while (!input_.contains(end)) {
      receive_or_throw();
    }
    return read(input_.find(end) + end.size());
  }

  std::string read_to_close() {
    while (receive()) {
    }
    return std::exchange(input_, {});
  }

  Message read_head() { return {read_through("\r\n\r\n")}; }

  std::string read_chunk() {
    std::string chunk = read(std::stoul(read_through("\r\n"), nullptr, 16));
    read_through("\r\n");
    return chunk;
  }

  Message read_message() {
    Message message = read_head();
    if (const std::string length = message.header("Content-Length"); !length.empty()) {
      message.body = read(std::stoul(length));
    } else if (message.header("Transfer-Encoding") == "chunked") {
      for (std::string chunk = read_chunk(); !chunk.empty(); chunk = read_chunk()) {
        message.body += chunk;
      }
    }
    return message;
  }

 private:
  bool receive() {
    await(socket_.get(), POLLIN);
    std::array<char, 65536> bytes;
    const ssize_t count = recv(socket_.get(), bytes.data(), bytes.size(), 0);
    reset_ = reset_ || count < 0;
    input_.append(bytes.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    return count > 0;
  }

  void receive_or_throw() {
    if (!receive()) {
      throw std::runtime_error("the other end closed after sending: " + input_);
    }
  }

  Fd socket_;
  std::string input_;
  bool reset_ = false;
};

class LoopThread {
 public:
  ~LoopThread() {
    loop.stop();
    thread_.join();
  }

  // Runs `work` on the loop and waits for it.
  template <typename Work>
  auto run(Work work) {
    std::packaged_task<decltype(work())()> task(std::move(work));
    auto result = task.get_future();
    loop.post(std::move(task));
    return result.get();
  }

  EventLoop loop;

 private:
  std::thread thread_{[this] { loop.run(); }};
};

}  // namespace stoker::http::test
