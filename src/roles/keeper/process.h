#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "platform/os/process.h"
#include "protocol/keeper_messages.h"
#include "protocol/runner_messages.h"
#include "roles/keeper/output_pipe.h"
#include "roles/keeper/sandbox.h"

namespace stoker {

// What a process may use.
struct Allowance {
  CgroupLimits limits;
  std::vector<DeviceNode> devices;
  std::string cpus;                // any, if empty
  std::optional<int> memory_node;  // to prefer, where its CPUs do not see to that
  Environment variables;           // that its GPUs call for

  static Allowance of(const RunReplica& order, SandboxKind kind);
};

struct ProcessEnd {
  std::optional<int> wait_status;
  bool out_of_memory = false;
  int exec_error = 0;
  std::string fault;   // ours, in starting it
  std::string raised;  // the user's traceback
  std::string last_output;
};

// A process tree in the sandbox, with its own cgroups, log pipes and socket to the keeper.
class Process {
 public:
  struct Handlers {
    // It is in its cgroups, and has done nothing yet.
    std::function<void()> on_placed;
    std::function<void(const runner::FromRunner&)> on_message;
    // Every process of the tree is gone, and its output is logged. The handler may destroy this object.
    std::function<void(const ProcessEnd&)> on_gone;
    // It has become the command of `exec`, unless it ends first. May be empty.
    std::function<void()> on_running;
  };

  // Asks `parent`, init or a template, to fork. A failure comes as `on_gone`, never from within this call.
  Process(Sandbox& sandbox, PacketChannel& parent, std::string origin, Allowance allowance,
          Handlers handlers);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Gives it to another owner. `on_placed` runs again if it has run before.
  void hand_over(std::string origin, Allowance allowance, Handlers handlers);
  void allow(Allowance allowance);  // or else aborts
  Result<> try_to_allow(Allowance allowance);

  // For a child of init: runs the sandbox's command.
  void exec(const Environment& more_variables);
  void send(const runner::ToRunner& message, std::span<const int> descriptors = {});

  void terminate(Duration grace);
  // Signals more than the first process, and gives the grace to all of them.
  void terminate_all(Duration grace);
  void kill();
  void abort(const Error& fault);  // kills it, and blames ourselves

  pid_t pid() const { return pid_; }
  const Cgroup& cgroup() const { return cgroup_; }
  bool ending() const { return ending_; }
  PacketChannel& channel() { return *channel_; }
  Bytes memory_used() const { return cgroup_.memory_used(); }

 private:
  Result<> fork_from(PacketChannel& parent);
  Result<Fd> capture(std::optional<OutputPipe>& output, LogStream stream);
  void receive(std::string_view packet, pid_t sender);
  Result<> place(pid_t pid, int inner_pid);
  void channel_closed();
  void signal_new_groups();
  void check(const Result<>& result);
  void await_end(Duration waited);

  Sandbox& sandbox_;
  std::string origin_;
  Allowance allowance_;
  Handlers handlers_;
  Cgroup cgroup_;
  std::optional<PacketChannel> channel_;
  std::optional<OutputPipe> stdout_;
  std::optional<OutputPipe> stderr_;
  std::deque<std::string> last_lines_;
  pid_t pid_ = 0;
  int inner_pid_ = 0;
  Fd pidfd_;
  std::optional<Watch> exit_watch_;
  Timer timer_;
  Timer next_look_;  // pending while `terminate_all` waits
  std::set<pid_t> signalled_groups_;
  bool ending_ = false;
  ProcessEnd end_;
};

}  // namespace stoker
