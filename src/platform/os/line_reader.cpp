#include "platform/os/line_reader.h"

#include <sys/socket.h>

#include <algorithm>

namespace stoker {

LineReader::LineReader(EventLoop& loop, Fd socket, std::size_t limit, Handler on_line)
    : socket_(std::move(socket)),
      watch_(std::in_place, loop, socket_.get()),
      limit_(limit),
      on_line_(std::move(on_line)) {
  watch_->when_readable([this] { read(); });
}

Fd LineReader::release() {
  watch_.reset();
  return std::move(socket_);
}

void LineReader::read() {
  std::string ahead(limit_ - line_.size(), '\0');
  const ssize_t count = recv(socket_.get(), ahead.data(), ahead.size(), MSG_PEEK | MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN)) {
    finish(std::nullopt);
    return;
  }
  if (count > 0) {
    const std::size_t newline = ahead.find('\n');
    const bool is_whole = newline != std::string::npos;
    ahead.resize(is_whole ? newline + 1 : static_cast<std::size_t>(count));
    const bool taken = recv(socket_.get(), ahead.data(), ahead.size(), MSG_DONTWAIT) == std::ssize(ahead);
    line_ += ahead.substr(0, newline);
    if (is_whole || !taken || line_.size() == limit_) {
      finish(is_whole && taken ? std::optional(line_) : std::nullopt);
      return;
    }
  }
  watch_->when_readable([this] { read(); });
}

void LineReader::finish(std::optional<std::string> line) {
  std::exchange(on_line_, nullptr)(std::move(line));
}

bool send_line(const Fd& socket, std::string_view line) {
  return send(socket.get(), line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL) == std::ssize(line);
}

}  // namespace stoker
