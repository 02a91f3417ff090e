#include "platform/gpu/helper_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/unit_text.h"
#include "platform/gpu/helper_main.h"
#include "platform/os/clock.h"
#include "platform/os/process.h"

namespace stoker {
namespace {

constexpr Duration kLastWait = 1s;  // for all the killed helpers together, when their owner goes

}  // namespace

HelperReaper::Dying::Dying(EventLoop& loop, int gpu_index, pid_t process, Fd fd, Gone then)
    : gpu(gpu_index),
      pid(process),
      pidfd(std::move(fd)),
      gone(std::move(then)),
      watch(loop, pidfd.get()),
      deadline(loop) {}

HelperReaper::~HelperReaper() {
  const Time until = now() + kLastWait;
  for (const Dying& dying : dying_) {
    pollfd exit{dying.pidfd.get(), POLLIN, 0};
    poll(&exit, 1, dying.gone ? static_cast<int>(std::max(until - now(), Duration{}) / 1ms) : 0);
    waitpid(dying.pid, nullptr, WNOHANG);
  }
}

void HelperReaper::end(int gpu, pid_t pid, Fd pidfd, Gone gone) {
  send_signal(pidfd, SIGKILL);
  const auto dying = dying_.emplace(dying_.end(), loop_, gpu, pid, std::move(pidfd), std::move(gone));
  dying->deadline.after(patience_, [dying] { std::exchange(dying->gone, nullptr)(false); });
  dying->watch.when_readable([this, dying] {
    waitpid(dying->pid, nullptr, WNOHANG);
    Gone then = std::exchange(dying->gone, nullptr);
    dying_.erase(dying);
    if (then) {
      then(true);
    }
  });
}

int HelperReaper::stuck(int gpu) const {
  return static_cast<int>(
      std::ranges::count_if(dying_, [&](const Dying& dying) { return dying.gpu == gpu && !dying.gone; }));
}

Helper::Helper(EventLoop& loop, HelperReaper& reaper, const DriverPlaces& places, int index, std::string uuid,
               std::function<void(const XidEvent&)> on_xid)
    : loop_(loop),
      reaper_(reaper),
      places_(places),
      brief_{places.library, places.cuda_library, places.devices, places.pci_devices, places.proc,
             index,          std::move(uuid)},
      on_xid_(std::move(on_xid)),
      deadline_(loop) {}

Helper::~Helper() {
  stop();
}

void Helper::later(Task task) {
  loop_.post([alive = std::weak_ptr(alive_), task = std::move(task)]() mutable {
    if (!alive.expired()) {
      task();
    }
  });
}

void Helper::enqueue(helper::Request request, Duration limit, Answered done) {
  if (waiting_.size() >= kMaxWaiting) {
    later([done = std::move(done)]() mutable {
      done(fail(ErrorCode::Overloaded, "{} requests already wait for the NVIDIA driver", kMaxWaiting));
    });
    return;
  }
  waiting_.push_back({std::move(request), limit, std::move(done)});
  later([this] { advance(); });
}

void Helper::rest(Task rested) {
  resting_ = true;
  rested_ = std::move(rested);
  later([this] { advance(); });
}

void Helper::wake() {
  resting_ = false;
  later([this] { advance(); });
}

void Helper::end(HelperReaper::Gone gone) {
  asked_.reset();
  waiting_.clear();
  deadline_.cancel();
  stop();
  when_gone(std::move(gone));
}

void Helper::stop() {
  if (pid_ == 0) {
    return;
  }
  stream_.reset();
  started_ = false;
  exit_ = std::make_shared<Exit>();
  reaper_.end(brief_.index, std::exchange(pid_, 0), std::move(pidfd_), [exit = exit_](bool is_gone) {
    exit->is_gone = is_gone;
    for (HelperReaper::Gone& gone : std::exchange(exit->waiting, {})) {
      gone(is_gone);
    }
  });
}

void Helper::when_gone(HelperReaper::Gone gone) {
  if (exit_->is_gone) {
    later([gone = std::move(gone), is_gone = *exit_->is_gone]() mutable { gone(is_gone); });
  } else {
    exit_->waiting.push_back(std::move(gone));
  }
}

void Helper::advance() {
  if (asked_) {
    return;
  }
  if (rested_) {
    stop();
    when_gone([rested = std::exchange(rested_, nullptr)](bool /*is_gone*/) mutable { rested(); });
  } else if (!resting_ && !waiting_.empty()) {
    asked_ = std::move(waiting_.front());
    waiting_.pop_front();
    if (const Result<> running = pid_ == 0 ? start() : Result<>(); !running) {
      finish(Failure(running.error()));
      return;
    }
    stream_->send(to_json(asked_->request));
    set_deadline(started_ ? asked_->limit : places_.limits.start, !started_);
  }
}

Result<> Helper::start() {
  if (now() < next_start_) {
    return fail(ErrorCode::Unavailable, "{}", last_failure_);
  }
  if (reaper_.stuck(brief_.index) >= HelperReaper::kMaxStuck) {
    return fail(ErrorCode::Unavailable,
                "{} processes are stuck in the NVIDIA driver and cannot be ended; reboot the machine",
                HelperReaper::kMaxStuck);
  }
  std::array<int, 2> ends{};
  TRY(check_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair"));
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  // Not our own streams, which a helper that cannot die would keep open after us.
  const Fd nothing = TRY(open_file("/dev/null", O_RDWR));
  const pid_t pid =
      TRY(spawn({.program = "/proc/self/exe",
                 .arguments = {"stoker", std::string(kGpuHelperCommand), "serve", to_json(brief_)},
                 .descriptors = {nothing.get(), nothing.get(), nothing.get(), theirs.get()},
                 .own_session = true}));
  Result<Fd> pidfd = open_pidfd(pid);
  if (!pidfd) {
    kill(pid, SIGKILL);  // it has had no request, so it is not in the driver
    wait_for_exit(pid);
    return Failure(pidfd.error());
  }
  pid_ = pid;
  last_pid_ = pid;
  pidfd_ = *std::move(pidfd);
  const auto closed = [this] {
    give_up({ErrorCode::Unavailable, "the process that calls the NVIDIA driver died; see what `dmesg` says"});
  };
  stream_.emplace(loop_, std::move(ours),
                  LineStream::Handlers{std::bind_front(&Helper::receive, this), closed});
  return {};
}

void Helper::set_deadline(Duration limit, bool starting) {
  deadline_.after(limit, [this, limit, starting] {
    hung_while_starting_ = starting;
    give_up({ErrorCode::Timeout,
             fmt::format("the NVIDIA driver did not answer within {}; see what `nvidia-smi` and `dmesg` say",
                         to_text(limit))});
  });
}

void Helper::receive(std::string_view line) {
  Result<helper::Reply> reply = from_json<helper::Reply>(line);
  if (!reply) {
    give_up(
        {ErrorCode::Unavailable, fmt::format("a GPU helper's answer is garbled: {}", reply.error().message)});
  } else if (const auto* xid = std::get_if<XidEvent>(&*reply)) {
    on_xid_(*xid);
  } else if (asked_ && std::holds_alternative<helper::Started>(*reply)) {
    started_ = true;
    set_deadline(asked_->limit, false);
  } else if (asked_) {
    back_off_ = {};
    const auto* failed = std::get_if<helper::Failed>(&*reply);
    finish(failed != nullptr ? Failure(failed->error) : std::move(reply));
  }
}

void Helper::give_up(Error error) {
  stop();
  last_failure_ = error.message;
  back_off_ = std::clamp(back_off_ * 2, places_.limits.first_restart, places_.limits.last_restart);
  next_start_ = now() + back_off_;
  if (asked_) {
    finish(Failure(std::move(error)));
  }
}

// The callback comes last, since it may destroy this object.
void Helper::finish(Result<helper::Reply> reply) {
  deadline_.cancel();
  Answered done = std::move(asked_->done);
  asked_.reset();
  later([this] { advance(); });
  done(std::move(reply));
}

}  // namespace stoker
