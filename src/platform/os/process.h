#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "platform/os/fd.h"
#include "platform/os/file.h"

namespace stoker {

using Environment = std::map<std::string, std::string>;

Environment current_environment();
Path own_executable();

// Looks beside our own executable, then on PATH, then in the system's sbin folders.
std::optional<Path> find_program(const std::string& name);

struct Command {
  Path program;
  std::vector<std::string> arguments;     // from argv[0]
  std::vector<int> descriptors{0, 1, 2};  // become 0, 1, 2, ... in the child; all others are closed
  bool own_session = false;               // so that a terminal's Ctrl-C does not reach it
};

// Safe with threads. The child has default signal handling, and the caller must reap it.
Result<pid_t> spawn(const Command& command);

// Reaps the child and gives its exit code.
int wait_for_exit(pid_t pid);

// The exit status, or 128 plus the signal, as shells report it.
int exit_code(int wait_status);

// Runs a program found by `find_program` to its end, and gives its output. Fails if its exit code is not 0.
Result<std::string> run_program(const std::vector<std::string>& arguments, std::string_view input = {});

// Names one process for as long as it is open, and becomes readable when that process exits.
Result<Fd> open_pidfd(pid_t pid);
void send_signal(const Fd& pidfd, int signal);

// To the most that is allowed, since each waiting call is a descriptor.
void raise_open_files_limit();

std::string host_name();

}  // namespace stoker
