#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "platform/os/event_loop.h"
#include "platform/os/fd.h"

namespace stoker {

// Packets to and from a process that is not trusted. It can be sent descriptors but not send any, and the
// kernel vouches for each packet's sender. A handler may destroy the channel.
class PacketChannel {
 public:
  static constexpr std::size_t kMaxReceived = 65536;

  struct Handlers {
    std::function<void(std::string_view packet, pid_t sender)> on_packet;
    std::function<void()> on_closed;
  };

  // Our end, for a channel, and the other process's.
  static Result<std::pair<Fd, Fd>> make_sockets();

  PacketChannel(EventLoop& loop, Fd socket, Handlers handlers);
  ~PacketChannel();
  PacketChannel(const PacketChannel&) = delete;
  PacketChannel& operator=(const PacketChannel&) = delete;

  // Never blocks: it fails if the other side has stopped reading.
  Result<> send(std::string_view packet, std::span<const int> descriptors = {});

  // Handles what has arrived, without waiting for the loop to notice.
  void drain();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace stoker
