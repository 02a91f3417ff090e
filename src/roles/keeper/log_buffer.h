#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "core/model/log_line.h"
#include "platform/os/event_loop.h"

namespace stoker {

// A sandbox's output, held until the server has stored it. When more than kCapacity waits, the oldest lines
// go, and a line in their place says so: a replica does not wait for a server that is away.
class LogBuffer {
 public:
  static constexpr Bytes kCapacity = mebibytes(2);

  LogBuffer(EventLoop& loop, std::function<void(std::vector<LogLine>)> send)
      : send_(std::move(send)), timer_(loop) {}

  void add(const std::string& origin, LogStream stream, std::string text);
  void stored(std::int64_t up_to);

  void flush();   // sends all now, where it would otherwise wait for the last batch to be stored
  void resend();  // the first batch that is not stored

  bool empty() const { return lines_.empty(); }
  bool crowded() const { return size_ > kCapacity / 2; }

 private:
  bool send_batch();
  void drop_oldest();

  std::function<void(std::vector<LogLine>)> send_;
  Timer timer_;
  std::deque<LogLine> lines_;
  Bytes size_;
  std::int64_t last_added_ = 0;
  std::int64_t last_sent_ = 0;
  std::int64_t last_stored_ = 0;
};

}  // namespace stoker
