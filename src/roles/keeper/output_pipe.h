#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "core/model/log_line.h"
#include "platform/os/event_loop.h"
#include "platform/os/fd.h"

namespace stoker {

// Reads a process's standard output or error as lines of valid text. A carriage return ends a line too, so
// that a progress bar shows.
class OutputPipe {
 public:
  struct Handlers {
    std::function<void(LogLine)> on_line;  // with its text, end and lead
    std::function<bool()> should_slow_down;
    std::function<bool()> should_wait;
  };

  // Our end, and the process's, which `owner` can also reopen as /dev/stdout.
  static Result<std::pair<Fd, Fd>> make_pipe(uid_t owner);

  OutputPipe(EventLoop& loop, Fd pipe, Handlers handlers);

  // Reads what is left once the writers are gone, an unfinished line included.
  void finish();

 private:
  enum class Read : std::uint8_t { Some, Nothing, End };

  void wait();
  Read read_some();
  void take(std::string_view bytes);
  void take_text(std::string_view text);
  void take_lead(char byte);
  void end_line(std::size_t length, LineEnd end);

  Fd pipe_;
  Watch watch_;
  Timer pause_;
  Handlers handlers_;
  std::string lead_;
  std::string line_;
  std::size_t bytes_since_pause_ = 0;
  bool after_return_ = false;
};

}  // namespace stoker
