#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "platform/os/event_loop.h"
#include "platform/os/fd.h"

namespace stoker {

// Waits for one line on a non-blocking socket and reads nothing past it, so the socket can then be handed on.
class LineReader {
 public:
  // Gets the line without its newline, or nothing if the connection ended or the line passed `limit`. It may
  // destroy the reader.
  using Handler = std::move_only_function<void(std::optional<std::string> line)>;

  LineReader(EventLoop& loop, Fd socket, std::size_t limit, Handler on_line);

  const Fd& socket() const { return socket_; }
  Fd release();

 private:
  void read();
  void finish(std::optional<std::string> line);

  Fd socket_;
  std::optional<Watch> watch_;
  std::size_t limit_;
  std::string line_;
  Handler on_line_;
};

// For a connection that has sent nothing yet, and so has room for a short line.
bool send_line(const Fd& socket, std::string_view line);

}  // namespace stoker
