#pragma once

#include <functional>
#include <list>
#include <optional>

#include "base/id.h"
#include "platform/os/line_reader.h"
#include "platform/os/splice.h"

namespace stoker {

// Carries calls from a gateway in another process to this node's replicas. It dials idle connections ahead of
// need, and splices each to the replica that the gateway names. It lives on one loop.
class Relay {
 public:
  static constexpr int kDiallers = 8;
  static constexpr Duration kConnectTimeout = 10s;

  struct Wiring {
    std::function<Result<Fd>()> dial_gateway;  // blocks, on another thread
    std::function<Result<Fd>(ReplicaId)> connect_to_replica;
  };

  Relay(EventLoop& loop, Wiring wiring) : loop_(loop), wiring_(std::move(wiring)), retry_(loop) {}

  // For when the control stream comes and goes. Either way the idle connections are given up, since the
  // gateway has done so, and calls in flight go on.
  void set_open(bool open);

  // Runs `done` when no call is left, or else at the deadline.
  void drain(Duration deadline, Task done);

 private:
  struct Call {
    Call(EventLoop& loop, Fd socket) : gateway(std::move(socket)), connect_timer(loop) {}

    Fd gateway;
    Fd replica;
    std::optional<Watch> connecting;
    Timer connect_timer;
    std::optional<Splice> splice;
  };
  using Idle = std::list<std::optional<LineReader>>;
  using Calls = std::list<Call>;

  void top_up();
  void top_up_later();
  void dialled(Result<Fd> socket);
  void bind(Idle::iterator idle, const std::optional<std::string>& line);
  void answer(Calls::iterator call, const Result<>& connected);
  void end(Calls::iterator call);
  void finish_drain();

  EventLoop& loop_;
  Wiring wiring_;
  Idle idle_;
  Calls calls_;
  bool open_ = false;
  std::size_t asked_for_ = 0;  // beyond the spare ones
  std::size_t dialling_ = 0;
  Duration pause_{};
  Timer retry_;
  Timer drain_deadline_{loop_};
  Task drained_;
  WorkerPool diallers_{kDiallers};  // last, so that its threads end first
};

}  // namespace stoker
