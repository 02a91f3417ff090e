#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "platform/gpu/discovery.h"
#include "platform/os/event_loop.h"
#include "platform/os/line_stream.h"

namespace stoker {

// Kills helper processes and reaps them. One that is stuck in the driver cannot die, so nothing blocks on it.
class HelperReaper {
 public:
  static constexpr int kMaxStuck = 3;  // for each GPU, after which it gets no new helper

  // Runs when the process has exited, or with false, when that is overdue.
  using Gone = std::move_only_function<void(bool is_gone)>;

  HelperReaper(EventLoop& loop, Duration patience) : loop_(loop), patience_(patience) {}
  ~HelperReaper();

  void end(int gpu, pid_t pid, Fd pidfd, Gone gone);
  int stuck(int gpu) const;

 private:
  struct Dying {
    Dying(EventLoop& loop, int gpu_index, pid_t process, Fd fd, Gone then);

    int gpu;
    pid_t pid;
    Fd pidfd;
    Gone gone;  // empty once it is overdue
    Watch watch;
    Timer deadline;
  };

  EventLoop& loop_;
  Duration patience_;
  std::list<Dying> dying_;
};

// A helper process, started when it is first needed and again, with back-off, after it has hung or died. It
// takes one request at a time. Callbacks run later, on the loop, and never after this object is gone.
class Helper {
 public:
  static constexpr std::size_t kMaxWaiting = 64;
  static constexpr int kNoGpu = -1;

  // `reaper` and `places` must outlive it.
  Helper(EventLoop& loop, HelperReaper& reaper, const DriverPlaces& places, int index, std::string uuid,
         std::function<void(const XidEvent&)> on_xid = {});
  ~Helper();
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;

  // Fails with Timeout only if this very request passed its limit.
  template <typename Request, typename Done>
  void ask(Request request, Duration limit, Done done) {
    using Answer = typename Request::Answer;
    enqueue(std::move(request), limit, [done = std::move(done)](Result<helper::Reply> reply) mutable {
      done(reply ? Result<Answer>(std::get<Answer>(*std::move(reply)))
                 : Result<Answer>(Failure(reply.error())));
    });
  }

  // Ends the process once its request is answered, runs `rested`, and keeps other requests waiting until
  // `wake`.
  void rest(Task rested);
  void wake();

  // Ends the process now, and drops every request unanswered. `gone` may outlive this object.
  void end(HelperReaper::Gone gone);

  pid_t last_pid() const { return last_pid_; }
  bool hung_while_starting() const { return hung_while_starting_; }

 private:
  using Answered = std::move_only_function<void(Result<helper::Reply>)>;

  struct Question {
    helper::Request request;
    Duration limit;
    Answered done;
  };

  // Of the last process that was killed.
  struct Exit {
    std::optional<bool> is_gone;
    std::vector<HelperReaper::Gone> waiting;
  };

  void enqueue(helper::Request request, Duration limit, Answered done);
  void later(Task task);
  void advance();
  Result<> start();
  void receive(std::string_view line);
  void set_deadline(Duration limit, bool starting);
  void give_up(Error error);
  void finish(Result<helper::Reply> reply);
  void stop();
  void when_gone(HelperReaper::Gone gone);

  EventLoop& loop_;
  HelperReaper& reaper_;
  const DriverPlaces& places_;
  helper::Brief brief_;
  std::function<void(const XidEvent&)> on_xid_;

  pid_t pid_ = 0;  // zero without a process
  pid_t last_pid_ = 0;
  Fd pidfd_;
  std::optional<LineStream> stream_;
  std::shared_ptr<Exit> exit_ = std::make_shared<Exit>(true);
  bool started_ = false;  // its library is ready
  bool hung_while_starting_ = false;

  std::optional<Question> asked_;
  std::deque<Question> waiting_;
  Timer deadline_;
  bool resting_ = false;
  Task rested_;

  std::string last_failure_;
  Duration back_off_{};
  Time next_start_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace stoker
