#include "fake_machine.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <stdexcept>

namespace stoker {

FakeMachine::FakeMachine(const std::string& description) {
  std::string folder = std::filesystem::temp_directory_path() / "fake-gpus-XXXXXX";
  std::array<int, 2> ends{};
  if (mkdtemp(folder.data()) == nullptr ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot set up a fake machine");
  }
  folder_ = folder;
  connection_ = ends[0];

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, FAKES_SOURCE);
  const std::array<const char*, 8> command{"/usr/bin/python3",  "-BS",       "-m",
                                           "fake_driver",       FAKES_BUILT, folder.c_str(),
                                           description.c_str(), nullptr};
  std::array<char*, 1> no_environment{};
  posix_spawn(&daemon_, command[0], &actions, nullptr, const_cast<char**>(command.data()),
              no_environment.data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  read_answer();
}

FakeMachine::~FakeMachine() {
  // A forked child may hold the connection too.
  shutdown(connection_, SHUT_RDWR);
  close(connection_);
  waitpid(daemon_, nullptr, 0);
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string FakeMachine::ask(const std::string& call) const {
  const std::string line = call + '\n';
  send(connection_, line.data(), line.size(), MSG_NOSIGNAL);
  return read_answer();
}

std::string FakeMachine::read_answer() const {
  std::string answer;
  for (char next = 0; TEMP_FAILURE_RETRY(read(connection_, &next, 1)) == 1 && next != '\n';) {
    answer += next;
  }
  if (answer.empty() || answer.starts_with("error")) {
    throw std::runtime_error(answer.empty() ? "the fake driver has ended" : answer);
  }
  return answer;
}

}  // namespace stoker
