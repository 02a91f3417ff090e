#pragma once

#include <functional>

#include "core/control/state.h"
#include "platform/os/clock.h"
#include "platform/os/event_loop.h"
#include "platform/store/database.h"

namespace stoker {

// Runs the deciding core on the real clock and store: an event changes the state, its records are committed,
// and only then are its other effects carried out.
class ControlPlane {
 public:
  ControlPlane(EventLoop& loop, Database& database, std::function<void(const control::Effects&)> carry_out);

  const control::State& state() const { return state_; }

  // While the store refuses writes, effects are held and tried again, and this says why.
  const Result<>& stored() const { return stored_; }

  // For what has happened, and cannot be refused.
  void observe(const std::function<void(control::Step)>& event);

  // For what a user asks: it succeeds only once it is stored.
  template <typename Event>
  auto request(Event event) -> decltype(event(std::declval<control::Step>())) {
    TRY(stored_);
    auto result = event(control::Step{state_, effects_, now()});
    settle();
    TRY(stored_);
    return result;
  }

 private:
  void settle();

  Database& database_;
  control::State state_{0};
  std::function<void(const control::Effects&)> carry_out_;
  control::Effects effects_;
  Result<> stored_;
  Timer timer_;
};

}  // namespace stoker
