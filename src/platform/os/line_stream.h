#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "platform/os/event_loop.h"
#include "platform/os/fd.h"

namespace stoker {

// Lines of text both ways over a non-blocking stream socket. A handler may destroy the stream.
class LineStream {
 public:
  static constexpr Bytes kMaxLine = mebibytes(16);
  static constexpr Bytes kMaxUnsent = mebibytes(64);

  struct Handlers {
    std::function<void(std::string_view line)> on_line;
    // Once, when the peer has gone or a limit was passed. Never from within `send`.
    std::function<void()> on_closed;
  };

  LineStream(EventLoop& loop, Fd socket, Handlers handlers);
  ~LineStream();
  LineStream(const LineStream&) = delete;
  LineStream& operator=(const LineStream&) = delete;

  void send(std::string_view line);

  // The connection timed out, and was not closed.
  bool peer_fell_silent() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace stoker
