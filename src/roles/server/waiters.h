#pragma once

#include <functional>
#include <list>
#include <optional>

#include "base/id.h"
#include "platform/http/server.h"
#include "platform/os/event_loop.h"

namespace stoker {

// Requests that are answered once something has happened.
class Waiters {
 public:
  static constexpr std::size_t kMaxWaiting = 1000;

  // Gives the answer, or nothing to wait on. It must answer when time is up.
  using Answer = Result<std::optional<http::Response>>;
  using Check = std::function<Answer(bool time_is_up)>;

  explicit Waiters(EventLoop& loop) : loop_(loop) {}

  // `check` runs now, and again after each change to `owner`.
  void add(OwnerId owner, http::Responder responder, Duration patience, Check check);
  void changed(OwnerId owner);

 private:
  struct Waiter {
    OwnerId owner;
    http::Responder responder;
    Check check;
    std::unique_ptr<Timer> deadline;
  };

  static bool answer(const Waiter& waiter, bool time_is_up);

  EventLoop& loop_;
  std::list<Waiter> waiters_;
};

}  // namespace stoker
