#pragma once

#include <cstdint>

#include "shim/share.h"
#include "shim/turn_queue.h"

namespace stoker::shim {

// Decides when this process may launch on one GPU, and charges its replica for the time that it has work
// there.
//
// A GPU gives busy processes a slice each in turn, and nothing tells a process how much of the time was its
// own. So one that wants as much as its part, or more, takes the GPU in turns with others that do, and what
// it measures is its own. One that wants less runs freely, and is never held up.
class Throttle {
 public:
  void aim_at(int gpu) { gpu_ = gpu; }

  bool is_open() const { return phase_ == Phase::Free || phase_ == Phase::Running; }
  bool is_handing_over() const { return phase_ == Phase::Draining; }

  // Whether the process had work on the GPU at `time`, which is `elapsed` after the last look.
  void observe(Time time, Duration elapsed, bool busy);
  void advance(Time time);

  // Waits until a launch may go, and lets go of the lock meanwhile.
  void admit(Lock& lock);
  void launched();

  // When the process has been idle for a while.
  void rest();

 private:
  enum class Phase : std::uint8_t {
    Free,
    Resting,   // it has nothing to launch, or has yet to pay for what it used
    Queued,    // for a turn
    Running,   // in its turn
    Draining,  // its turn is over, but not its work
  };

  void enter(Phase phase, Time time);
  double part() const;

  int gpu_ = 0;
  Phase phase_ = Phase::Free;
  Time since_{};
  Time last_active_{};
  Time last_in_debt_{};
  double demand_ = 0;  // how much of the time it lately had work, while it was not held up
  bool was_busy_ = false;
  bool unobserved_ = false;  // there has been a launch since the last look
  int waiting_ = 0;
  int launching_ = 0;
  TurnQueue queue_;
};

}  // namespace stoker::shim
