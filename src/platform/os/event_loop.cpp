#include "platform/os/event_loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <utility>

namespace stoker {

namespace asio = boost::asio;
using boost::system::error_code;

struct EventLoop::State {
  // Other threads post, but only the loop's own thread touches its sockets.
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  std::unique_ptr<asio::signal_set> signals;
  std::function<void(int)> signal_handler;

  void wait_for_signal() {
    signals->async_wait([this](error_code error, int signal) {
      if (!error) {
        wait_for_signal();
        signal_handler(signal);
      }
    });
  }
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  auto keep_running = asio::make_work_guard(state_->context);
  state_->context.run();
  keep_running.reset();  // first, since running out of work marks the loop as stopped
  state_->context.restart();
}

void EventLoop::stop() {
  state_->context.stop();
}

void EventLoop::post(Task task) {
  asio::post(state_->context, std::move(task));
}

void EventLoop::on_signals(std::initializer_list<int> signals, std::function<void(int)> handler) {
  state_->signals = std::make_unique<asio::signal_set>(state_->context);
  for (const int signal : signals) {
    // Under nohup a hang-up is ignored, and must stay so.
    struct sigaction inherited{};
    sigaction(signal, nullptr, &inherited);
    if (signal != SIGHUP || inherited.sa_handler != SIG_IGN) {
      state_->signals->add(signal);
    }
  }
  state_->signal_handler = std::move(handler);
  state_->wait_for_signal();
}

asio::io_context& EventLoop::asio() {
  return state_->context;
}

struct Timer::State {
  asio::steady_timer timer;
  Task task;
  // Asio cannot take back an expiry that it has already queued.
  std::uint64_t generation = 0;
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(State{asio::steady_timer(loop.asio())})) {}
Timer::~Timer() = default;

void Timer::after(Duration delay, Task task) {
  state_->task = std::move(task);
  state_->timer.expires_after(delay);
  state_->timer.async_wait([weak = std::weak_ptr(state_), generation = ++state_->generation](error_code) {
    const std::shared_ptr<State> state = weak.lock();
    if (state && state->generation == generation) {
      std::exchange(state->task, nullptr)();
    }
  });
}

void Timer::cancel() {
  ++state_->generation;
  state_->task = nullptr;
  state_->timer.cancel();
}

bool Timer::pending() const {
  return static_cast<bool>(state_->task);
}

struct Watch::State : std::enable_shared_from_this<State> {
  explicit State(asio::io_context& context) : descriptor(context) {}

  void wait(asio::posix::descriptor_base::wait_type type, Task task) {
    descriptor.async_wait(type, [weak = weak_from_this(), task = std::move(task)](error_code) mutable {
      if (!weak.expired()) {
        task();
      }
    });
  }

  asio::posix::stream_descriptor descriptor;
};

Watch::Watch(EventLoop& loop, int fd) : state_(std::make_shared<State>(loop.asio())) {
  state_->descriptor.assign(fd);
}

Watch::~Watch() {
  state_->descriptor.release();
}

void Watch::when_readable(Task task) {
  state_->wait(asio::posix::descriptor_base::wait_read, std::move(task));
}

void Watch::when_writable(Task task) {
  state_->wait(asio::posix::descriptor_base::wait_write, std::move(task));
}

struct WorkerPool::State {
  asio::thread_pool pool;
};

WorkerPool::WorkerPool(int threads)
    : state_(new State{asio::thread_pool(static_cast<std::size_t>(threads))}) {}
WorkerPool::~WorkerPool() = default;

void WorkerPool::post(Task task) {
  asio::post(state_->pool, std::move(task));
}

}  // namespace stoker
