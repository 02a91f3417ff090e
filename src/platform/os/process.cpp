#include "platform/os/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "base/text.h"

namespace stoker {
namespace {

constexpr Bytes kMaxProgramOutput = mebibytes(16);

Result<Fd> memory_file(std::string_view contents) {
  Fd file = TRY(take_fd(memfd_create("stoker", MFD_CLOEXEC), "make a file in memory"));
  TRY(write_all(file.get(), contents));
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

// Goes by way of numbers above all of them, because a source may be another's destination.
void add_descriptors(posix_spawn_file_actions_t& actions, const std::vector<int>& descriptors) {
  const int count = static_cast<int>(descriptors.size());
  const int spare = std::max(std::ranges::max(descriptors) + 1, count);
  for (int i = 0; i < count; ++i) {
    posix_spawn_file_actions_adddup2(&actions, descriptors[i], spare + i);
  }
  for (int i = 0; i < count; ++i) {
    posix_spawn_file_actions_adddup2(&actions, spare + i, i);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, count);
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    environment.emplace(cut(*entry, '='));
  }
  return environment;
}

Path own_executable() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::optional<Path> find_program(const std::string& name) {
  if (name.contains('/')) {
    return access(name.c_str(), X_OK) == 0 ? std::optional<Path>(name) : std::nullopt;
  }
  const char* path = std::getenv("PATH");
  const std::string folders =
      fmt::format("{}:{}:/usr/local/sbin:/usr/sbin:/sbin", own_executable().parent_path(),
                  path != nullptr ? path : "/usr/local/bin:/usr/bin:/bin");
  for (const std::string_view folder : split(folders, ':')) {
    Path candidate = Path(folder) / name;
    std::error_code ignored;
    if (access(candidate.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(candidate, ignored)) {
      return candidate;
    }
  }
  return std::nullopt;
}

Result<pid_t> spawn(const Command& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.arguments.size() + 1);
  for (const std::string& argument : command.arguments) {
    arguments.push_back(const_cast<char*>(argument.c_str()));
  }
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  add_descriptors(actions, command.descriptors);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  const int flags =
      POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (command.own_session ? POSIX_SPAWN_SETSID : 0);
  posix_spawnattr_setflags(&attributes, static_cast<short>(flags));

  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, command.program.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return errno_failure(error, fmt::format("run {}", command.program));
  }
  return pid;
}

int wait_for_exit(pid_t pid) {
  int status = 0;
  CHECK(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid);
  return exit_code(status);
}

int exit_code(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

Result<std::string> run_program(const std::vector<std::string>& arguments, std::string_view input) {
  const std::string& name = arguments.front();
  const std::optional<Path> program = find_program(name);
  if (!program) {
    return fail(ErrorCode::NotFound, "{} is not installed, or not on PATH", name);
  }
  const Fd in = TRY(memory_file(input));
  const Fd out = TRY(memory_file({}));
  const int code = wait_for_exit(TRY(spawn({*program, arguments, {in.get(), out.get(), out.get()}, true})));
  lseek(out.get(), 0, SEEK_SET);
  std::string output = TRY(read_all(out.get(), kMaxProgramOutput));
  if (code != 0) {
    return fail(ErrorCode::Internal, "{} exited with code {}: {}", name, code, trim(output));
  }
  return output;
}

Result<Fd> open_pidfd(pid_t pid) {
  return take_fd(syscall(SYS_pidfd_open, pid, 0), "watch process {}", pid);
}

void send_signal(const Fd& pidfd, int signal) {
  syscall(SYS_pidfd_send_signal, pidfd.get(), signal, nullptr, 0);
}

void raise_open_files_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace stoker
