// A sandbox's first process. It is static, since an image may have no C library, and does only what pid 1
// must: it forks when the keeper asks, reaps, reports exits, and takes the sandbox with it when the keeper
// goes.
//
// Its children speak to the keeper as a template's do (docs/runner-protocol.md), except that after `hello`
// they wait for a command: fields that each end in NUL and begin with a letter from init_protocol.h.

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "platform/sandbox/init_protocol.h"

namespace stoker::init {
namespace {

constexpr int kKeeper = 3;
constexpr int kCannotRun = 127;

using Descriptors = std::array<int, 3>;  // the keeper's socket, standard output, standard error

template <typename... Numbers>
void tell_keeper(const char* format, Numbers... numbers) {
  std::array<char, 128> text{};
  const int size = std::snprintf(text.data(), text.size(), format, numbers...);
  send(kKeeper, text.data(), static_cast<std::size_t>(size), MSG_NOSIGNAL);
}

// A failure costs only speed.
void prefer_memory_node(const char* number) {
  const std::uint64_t nodes = std::uint64_t{1} << std::strtoul(number, nullptr, 10);
  syscall(SYS_set_mempolicy, MPOL_PREFERRED, &nodes, kMaxMemoryNodes + 1);
}

[[noreturn]] void run_command() {
  static std::array<char, kMaxCommandBytes + 1> command;
  static std::array<char*, kMaxCommandBytes / 2 + 1> arguments;
  static std::array<char*, kMaxCommandBytes / 2 + 1> environment;
  const ssize_t size = recv(kKeeper, command.data(), kMaxCommandBytes, 0);
  if (size <= 0) {
    _exit(kCannotRun);
  }
  char** next_argument = arguments.data();
  char** next_variable = environment.data();
  const char* directory = "/";
  fcntl(kKeeper, F_SETFD, FD_CLOEXEC);
  for (char* field = command.data(); field < command.data() + size; field += std::strlen(field) + 1) {
    if (*field == kArgument) {
      *next_argument++ = field + 1;
    } else if (*field == kVariable) {
      *next_variable++ = field + 1;
    } else if (*field == kDirectory) {
      directory = field + 1;
    } else if (*field == kMemoryNode) {
      prefer_memory_node(field + 1);
    } else if (*field == kKeepSocket) {
      fcntl(kKeeper, F_SETFD, 0);
    }
  }
  environ = environment.data();  // execvp reads PATH there
  if (chdir(directory) == 0) {
    execvp(arguments[0], arguments.data());
  }
  tell_keeper(R"({"type":"exec_failed","error":%d})", errno);
  _exit(kCannotRun);
}

[[noreturn]] void become_child(const Descriptors& descriptors) {
  dup2(descriptors[0], kKeeper);
  dup2(descriptors[1], STDOUT_FILENO);
  dup2(descriptors[2], STDERR_FILENO);
  setsid();
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  tell_keeper(R"({"type":"hello","pid":%d})", getpid());
  run_command();
}

// False once the keeper has gone.
bool fork_on_request() {
  std::array<char, 64> request{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Descriptors))> control{};
  iovec data{request.data(), request.size()};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  if (recvmsg(kKeeper, &message, MSG_CMSG_CLOEXEC) <= 0) {
    return false;
  }
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header != nullptr && header->cmsg_len == CMSG_LEN(sizeof(Descriptors))) {
    Descriptors descriptors{};
    std::memcpy(descriptors.data(), CMSG_DATA(header), sizeof descriptors);
    if (fork() == 0) {
      become_child(descriptors);
    }
    for (const int descriptor : descriptors) {
      close(descriptor);
    }
  }
  return true;
}

void reap(int signals) {
  signalfd_siginfo ignored{};
  while (read(signals, &ignored, sizeof ignored) > 0) {
  }
  int status = 0;
  for (pid_t pid = waitpid(-1, &status, WNOHANG); pid > 0; pid = waitpid(-1, &status, WNOHANG)) {
    tell_keeper(R"({"type":"exited","pid":%d,"status":%d})", pid, status);
  }
}

int run() {
  // The tenant's code has this process's user. It must not trace it, nor borrow its socket.
  prctl(PR_SET_DUMPABLE, 0);
  const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    dup2(null, standard);
  }
  sigset_t child_exits;
  sigemptyset(&child_exits);
  sigaddset(&child_exits, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_exits, nullptr);
  const int signals = signalfd(-1, &child_exits, SFD_CLOEXEC | SFD_NONBLOCK);
  if (null < 0 || signals < 0) {
    return 1;
  }
  while (true) {
    std::array<pollfd, 2> events{{{kKeeper, POLLIN, 0}, {signals, POLLIN, 0}}};
    poll(events.data(), events.size(), -1);
    if (events[1].revents != 0) {
      reap(signals);
    }
    if (events[0].revents != 0 && !fork_on_request()) {
      return 0;
    }
  }
}

}  // namespace
}  // namespace stoker::init

int main() {
  return stoker::init::run();
}
