#pragma once

#include <functional>
#include <initializer_list>
#include <memory>

#include "base/units.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}

namespace stoker {

using Task = std::move_only_function<void()>;

// One thread's loop: Asio behind a header that is cheap to include. Only `post` and `stop` may be called from
// another thread. Timers and watches must not outlive their loop; destroying one cancels it, even from within
// its own callback.
class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  void run();  // until `stop`
  void stop();
  void post(Task task);

  // Calls `handler` on this loop for each of these signals that the process gets.
  void on_signals(std::initializer_list<int> signals, std::function<void(int)> handler);

  boost::asio::io_context& asio();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(EventLoop& loop);
  ~Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  void after(Duration delay, Task task);  // replaces what was set
  void cancel();
  bool pending() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Waits on a descriptor that it does not own, and that must stay open until the watch is gone. One watch a
// descriptor. Each task runs once.
class Watch {
 public:
  Watch(EventLoop& loop, int fd);
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  void when_readable(Task task);
  void when_writable(Task task);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Runs blocking work away from a loop. Its destructor waits for the work that has begun and drops the rest.
class WorkerPool {
 public:
  explicit WorkerPool(int threads);
  ~WorkerPool();

  void post(Task task);

  // Runs `work` here, then `done` with its result on `loop`.
  template <typename Work, typename Done>
  void run(EventLoop& loop, Work work, Done done) {
    post([&loop, work = std::move(work), done = std::move(done)]() mutable {
      loop.post([result = work(), done = std::move(done)]() mutable { done(std::move(result)); });
    });
  }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker
