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

  enum class Flood : std::uint8_t {
    Drop,
    Wait,  // while the server keeps storing lines, none goes and the writers wait
  };

  LogBuffer(EventLoop& loop, std::function<void(std::vector<LogLine>)> send, Flood flood = Flood::Drop)
      : send_(std::move(send)), flood_(flood), timer_(loop) {}

  void add(const std::string& origin, LogStream stream, std::string text);
  void add(LogLine line);  // sets its number and time
  void stored(std::int64_t up_to);

  void flush();   // sends all now, where it would otherwise wait for the last batch to be stored
  void resend();  // the first batch that is not stored

  bool empty() const { return lines_.empty(); }
  bool crowded() const { return size_ > kCapacity / 2; }
  bool holds_writers_back() const;

 private:
  bool send_batch();
  void drop_oldest();

  std::function<void(std::vector<LogLine>)> send_;
  Flood flood_;
  Timer timer_;
  Time last_progress_;
  std::deque<LogLine> lines_;
  Bytes size_;
  std::int64_t last_added_ = 0;
  std::int64_t last_sent_ = 0;
  std::int64_t last_stored_ = 0;
};

}  // namespace stoker
