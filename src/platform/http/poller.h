#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/units.h"
#include "platform/os/event_loop.h"
#include "platform/os/fd.h"

namespace stoker::http {

class Actor;

// Runs actors on an event loop when their streams are ready, their deadlines pass or they are woken.
//
// It keeps an edge-triggered epoll of its own inside the loop's. Asio spends a system call on each wait for a
// socket, and cannot report a hang-up that lies behind bytes that we have chosen not to read yet.
class Poller {
 public:
  explicit Poller(EventLoop& loop);
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;

  // When the running actor's round began.
  Time time() const { return time_; }

 private:
  friend class Actor;
  friend class Stream;
  using Alarms = std::multimap<Time, Actor*>;

  void collect_events();
  void ring_alarms();
  void set_timer();
  void run_soon();
  void run_due();

  EventLoop& loop_;
  Fd epoll_;
  Watch watch_;
  Timer timer_;
  Alarms alarms_;
  Time timer_at_ = Time::max();
  Time time_;
  std::vector<Actor*> due_;  // null where an actor was destroyed while it waited
  bool running_ = false;
  bool posted_ = false;
  std::unique_ptr<char[]> scratch_;  // all streams read through it, so that a quiet one needs little memory
  std::shared_ptr<Poller*> self_ = std::make_shared<Poller*>(this);
};

// A state machine on a poller, which must outlive it. `advance` is never re-entered, may run when there is
// nothing to do, and may destroy the actor.
class Actor {
 public:
  explicit Actor(Poller& poller) : poller_(poller) {}
  virtual ~Actor();
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;

  Poller& poller() const { return poller_; }

  // Advances it after the actors that are due already.
  void wake();

  // Replaces its deadline. Putting it off costs nothing, so a busy connection touches no timer.
  void wake_at(Time deadline);
  void clear_deadline() { deadline_ = Time::max(); }
  bool overdue() const { return poller_.time() >= deadline_; }

 private:
  friend class Poller;

  virtual void advance() = 0;

  Poller& poller_;
  Time deadline_ = Time::max();
  std::optional<Poller::Alarms::iterator> alarm_;  // never later than the deadline
  std::optional<std::size_t> due_index_;
};

}  // namespace stoker::http
