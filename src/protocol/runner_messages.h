#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "protocol/json.h"

// Between a keeper and the processes in its sandbox; see docs/runner-protocol.md. What comes from them is a
// tenant's word.
namespace stoker::runner {

struct Prepare {
  static constexpr std::string_view kType = "prepare";
  bool snapshot = false;
  std::map<std::string, std::string> env;  // until it answers
};

struct Fork {
  static constexpr std::string_view kType = "fork";
};

struct StandBy {
  static constexpr std::string_view kType = "stand_by";
};

struct Serve {
  static constexpr std::string_view kType = "serve";
  int concurrency = 1;
  std::map<std::string, std::string> env;
  std::optional<int> memory_node;
};

using ToRunner = std::variant<Prepare, Fork, StandBy, Serve>;

struct Hello {
  static constexpr std::string_view kType = "hello";
  int pid = 0;  // in the sandbox
};

struct Exited {
  static constexpr std::string_view kType = "exited";
  int pid = 0;
  int status = 0;
};

// From a child of init, which could not run the command.
struct ExecFailed {
  static constexpr std::string_view kType = "exec_failed";
  int error = 0;
};

struct Prepared {
  static constexpr std::string_view kType = "prepared";
  int modules = 0;
};

struct Unsafe {
  static constexpr std::string_view kType = "unsafe";
  std::string reason;
};

struct Failed {
  static constexpr std::string_view kType = "failed";
  std::string message;
};

struct StandingBy {
  static constexpr std::string_view kType = "standing_by";
};

struct TimedStep {
  std::string name;
  std::int64_t us = 0;
};

struct Ready {
  static constexpr std::string_view kType = "ready";
  std::vector<TimedStep> phases;
};

struct Learned {
  static constexpr std::string_view kType = "learned";
};

using FromRunner =
    std::variant<Hello, Exited, ExecFailed, Prepared, Unsafe, Failed, StandingBy, Ready, Learned>;

}  // namespace stoker::runner
