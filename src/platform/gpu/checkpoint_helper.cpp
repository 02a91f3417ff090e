#include "platform/gpu/checkpoint_helper.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/text.h"
#include "platform/gpu/checkpoint.h"
#include "platform/os/process.h"

namespace stoker {

Result<std::unique_ptr<CheckpointHelper>> CheckpointHelper::start(EventLoop& loop,
                                                                  std::vector<std::string> arguments,
                                                                  const std::vector<pid_t>& pids,
                                                                  Handlers handlers) {
  arguments.insert(arguments.begin(), {"stoker", "checkpoint"});
  for (const pid_t pid : pids) {
    arguments.push_back(std::to_string(pid));
  }
  std::array<int, 2> ends{};
  TRY(check_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket"));
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  TRY(check_call(fcntl(ours.get(), F_SETFL, O_NONBLOCK), "set up a socket"));
  const Fd nothing = TRY(open_file("/dev/null", O_RDWR));
  const pid_t pid = TRY(spawn({.program = "/proc/self/exe",
                               .arguments = std::move(arguments),
                               .descriptors = {nothing.get(), theirs.get(), nothing.get()}}));
  return std::unique_ptr<CheckpointHelper>(
      new CheckpointHelper(loop, pid, std::move(ours), std::move(handlers)));
}

CheckpointHelper::CheckpointHelper(EventLoop& loop, pid_t pid, Fd output, Handlers handlers)
    : pid_(pid), handlers_(std::move(handlers)) {
  const auto on_closed = [this] {
    end(fail(ErrorCode::Internal,
             "the driver crashed the process that called it. Look in the node's `dmesg`"));
  };
  output_.emplace(loop, std::move(output),
                  LineStream::Handlers{std::bind_front(&CheckpointHelper::receive, this), on_closed});
}

CheckpointHelper::~CheckpointHelper() {
  kill(pid_, SIGKILL);  // not yet reaped, so the pid is still its own
  // A process that is stuck inside the driver outlives the signal.
  std::thread([pid = pid_] { wait_for_exit(pid); }).detach();
}

void CheckpointHelper::receive(std::string_view line) {
  const auto [word, value] = cut(line, ' ');
  if (word == checkpoint::kDone) {
    end({});
  } else if (word == checkpoint::kFailed) {
    end(fail(ErrorCode::Unavailable, "{}", value));
  } else {
    handlers_.on_news(word, value);
  }
}

void CheckpointHelper::end(const Result<>& result) {
  output_.reset();
  std::exchange(handlers_, {}).on_end(result);
}

}  // namespace stoker
