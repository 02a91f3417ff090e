#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "platform/os/event_loop.h"
#include "platform/os/fd.h"

namespace stoker {

struct WatchedSocket {
  WatchedSocket(EventLoop& loop, Fd socket) : fd(std::move(socket)), watch(loop, fd.get()) {}

  Fd fd;
  Watch watch;
};

// Passes bytes both ways between two connected, non-blocking stream sockets. It reads from one only when the
// other has taken all that came before, and passes on a half-close as one and a failure as a reset.
class Splice {
 public:
  // What a service sent before it failed, such as an early refusal, has this long to reach the client.
  static constexpr Duration kLastWordsLimit = 5s;

  enum class Ending : std::uint8_t {
    BothSides,
    Client,  // for a client that never half-closes, so its end means that it has gone
  };

  // `on_end` may destroy the splice, and never runs from within the constructor.
  Splice(EventLoop& loop, Fd client, Fd service, Ending ending, Task on_end);

 private:
  struct Direction {
    WatchedSocket& from;
    WatchedSocket& to;
    std::string unsent;
    bool ended = false;
  };

  void wait_to_receive(Direction& direction);
  void receive(Direction& direction);
  void pass_on(Direction& direction, std::string_view data);
  void input_ended(Direction& direction);
  void failed(const WatchedSocket& socket, Direction& direction);
  void abort_once_delivered();
  void abort();
  void end();

  WatchedSocket client_;
  WatchedSocket service_;
  Direction outward_{client_, service_};
  Direction inward_{service_, client_};
  Ending ending_;
  Timer last_words_deadline_;  // pending once the service has failed
  Timer delivery_poll_;
  Task on_end_;
};

// Whether a socket that was connecting, and has become writable, is connected.
Result<> check_connected(const Fd& socket);

}  // namespace stoker
