#include "roles/keeper/process.h"

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "platform/os/log.h"
#include "platform/sandbox/init_protocol.h"
#include "roles/keeper/process_table.h"

namespace stoker {
namespace {

constexpr int kMaxTasks = 4096;  // processes and threads, for each replica, or each of a worker's GPUs
constexpr std::size_t kLastLinesKept = 20;
constexpr std::size_t kLastLineBytes = 400;
constexpr std::size_t kMaxTracebackBytes = 16384;
constexpr Duration kStatusPatience = 100ms;
constexpr Duration kLookInterval = 50ms;

std::string encode_command(const SandboxConfig& config, Environment variables,
                           std::optional<int> memory_node) {
  std::string packet;
  const auto add = [&](char letter, std::string_view text) {
    packet.append(1, letter).append(text).push_back('\0');
  };
  for (const std::string& argument : config.command) {
    add(init::kArgument, argument);
  }
  variables.insert(config.env.begin(), config.env.end());
  for (const auto& [name, value] : variables) {
    add(init::kVariable, fmt::format("{}={}", name, value));
  }
  add(init::kDirectory, config.working_directory);
  if (memory_node) {
    add(init::kMemoryNode, std::to_string(*memory_node));
  }
  if (config.kind == SandboxKind::Python) {
    add(init::kKeepSocket, "");
  }
  return packet;
}

// Not `cpuset.mems`, which would kill it when the node is full although the machine is not. The kernel
// already prefers the node of the CPU that asks, and unlike a policy, that follows a replica that resumes
// elsewhere.
std::optional<int> node_to_prefer(const RunReplica& order) {
  const std::int64_t node = parse_integer(order.memory_nodes).value_or(-1);
  if (!order.cpus.empty() || node < 0 || node >= init::kMaxMemoryNodes) {
    return std::nullopt;
  }
  return static_cast<int>(node);
}

}  // namespace

Allowance Allowance::of(const RunReplica& order, SandboxKind kind) {
  const Allocation& allocation = order.allocation;
  const int gpus = static_cast<int>(allocation.gpus.size());
  const int tasks = kind == SandboxKind::Worker ? kMaxTasks * std::max(gpus, 1) : kMaxTasks;
  return {.limits = {allocation.cpu_reserved, allocation.cpu_cap, allocation.memory_cap, tasks},
          .devices = order.devices,
          .cpus = order.cpus,
          .memory_node = node_to_prefer(order),
          .variables = order.variables};
}

Process::Process(Sandbox& sandbox, PacketChannel& parent, std::string origin, Allowance allowance,
                 Handlers handlers)
    : sandbox_(sandbox),
      origin_(std::move(origin)),
      allowance_(std::move(allowance)),
      handlers_(std::move(handlers)),
      cgroup_(sandbox.next_cgroup()),
      timer_(sandbox.loop()),
      next_look_(sandbox.loop()) {
  check(fork_from(parent));
}

Process::~Process() {
  sandbox_.forget_exit(inner_pid_);
  log::if_failed(cgroup_.destroy());
}

Result<> Process::fork_from(PacketChannel& parent) {
  auto [ours, theirs] = TRY(PacketChannel::make_sockets());
  const Fd out = TRY(capture(stdout_, LogStream::Stdout));
  const Fd err = TRY(capture(stderr_, LogStream::Stderr));
  TRY(parent.send(to_json(runner::ToRunner(runner::Fork{})), std::array{theirs.get(), out.get(), err.get()}));
  channel_.emplace(
      sandbox_.loop(), std::move(ours),
      PacketChannel::Handlers{std::bind_front(&Process::receive, this), [this] { channel_closed(); }});
  // Made while the parent forks.
  TRY(cgroup_.create());
  TRY(cgroup_.limit(allowance_.limits));
  if (!allowance_.cpus.empty()) {
    TRY(cgroup_.pin(allowance_.cpus));
  }
  return cgroup_.allow_only(allowance_.devices);
}

// A child of init closes its socket by running the command, or else after saying why it could not.
void Process::channel_closed() {
  if (pid_ == 0) {
    abort({ErrorCode::Internal, "its parent did not fork; the node may be out of memory or processes"});
  } else if (handlers_.on_running && end_.exec_error == 0 && !ending_) {
    handlers_.on_running();
  }
}

Result<Fd> Process::capture(std::optional<OutputPipe>& output, LogStream stream) {
  auto [ours, theirs] = TRY(OutputPipe::make_pipe(sandbox_.root_user()));
  const auto on_line = [this, stream](LogLine line) {
    if (!line.is_filler()) {
      last_lines_.push_back(line.text.substr(0, kLastLineBytes));
    }
    if (last_lines_.size() > kLastLinesKept) {
      last_lines_.pop_front();
    }
    line.origin = origin_;
    line.stream = stream;
    sandbox_.log().add(std::move(line));
  };
  output.emplace(sandbox_.loop(), std::move(ours),
                 OutputPipe::Handlers{on_line, [this] { return sandbox_.log().crowded(); },
                                      [this] { return sandbox_.log().holds_writers_back(); }});
  return std::move(theirs);
}

void Process::receive(std::string_view packet, pid_t sender) {
  const Result<runner::FromRunner> message = from_json<runner::FromRunner>(packet);
  if (!message) {
    return;
  }
  if (const auto* hello = std::get_if<runner::Hello>(&*message)) {
    if (pid_ == 0 && !ending_) {
      check(place(sender, hello->pid));
    }
  } else if (const auto* exited = std::get_if<runner::Exited>(&*message)) {
    sandbox_.exited(exited->pid, exited->status);
  } else if (const auto* exec_failed = std::get_if<runner::ExecFailed>(&*message)) {
    end_.exec_error = exec_failed->error;
  } else if (const auto* failed = std::get_if<runner::Failed>(&*message)) {
    const std::string_view text = trim(failed->message);
    end_.raised = text.substr(text.size() - std::min(text.size(), kMaxTracebackBytes));
    terminate(1s);
  } else if (pid_ != 0) {
    handlers_.on_message(*message);
  }
}

Result<> Process::place(pid_t pid, int inner_pid) {
  pidfd_ = TRY(open_pidfd(pid));
  pid_ = pid;
  inner_pid_ = inner_pid;
  sandbox_.expect_exit(inner_pid, [this](int status) { end_.wait_status = status; });
  exit_watch_.emplace(sandbox_.loop(), pidfd_.get());
  exit_watch_->when_readable([this] {
    if (!next_look_.pending()) {
      kill();
    }
  });
  TRY(cgroup_.add(pid));
  handlers_.on_placed();
  return {};
}

void Process::hand_over(std::string origin, Allowance allowance, Handlers handlers) {
  origin_ = std::move(origin);
  handlers_ = std::move(handlers);
  allow(std::move(allowance));
  if (pid_ != 0 && !ending_) {
    handlers_.on_placed();
  }
}

void Process::allow(Allowance allowance) {
  if (!ending_) {
    check(try_to_allow(std::move(allowance)));
  }
}

Result<> Process::try_to_allow(Allowance allowance) {
  allowance_.limits.cpu_weight = allowance.limits.cpu_weight;
  TRY(allowance.limits == allowance_.limits ? cgroup_.weigh(allowance.limits.cpu_weight)
                                            : cgroup_.limit(allowance.limits));
  if (allowance.devices != allowance_.devices) {
    TRY(cgroup_.allow_only(allowance.devices));
  }
  if (allowance.cpus != allowance_.cpus) {
    TRY(cgroup_.pin(allowance.cpus));
  }
  allowance_ = std::move(allowance);
  return {};
}

void Process::exec(const Environment& more_variables) {
  const std::string command = encode_command(sandbox_.config(), more_variables, allowance_.memory_node);
  if (command.size() > init::kMaxCommandBytes) {
    abort({ErrorCode::TooLarge,
           fmt::format("its command and environment pass {} bytes", init::kMaxCommandBytes)});
    return;
  }
  check(channel_->send(command));
}

void Process::send(const runner::ToRunner& message, std::span<const int> descriptors) {
  // If it has died, how it died is the better explanation.
  if (!ending_ && !channel_->send(to_json(message), descriptors)) {
    kill();
  }
}

void Process::check(const Result<>& result) {
  if (!result) {
    abort(result.error());
  }
}

void Process::abort(const Error& fault) {
  if (!ending_) {
    end_.fault = fault.message;
  }
  kill();
}

void Process::terminate(Duration grace) {
  if (pid_ == 0) {
    kill();
  } else if (!ending_ && !timer_.pending()) {
    send_signal(pidfd_, SIGTERM);
    timer_.after(grace, [this] { kill(); });
  }
}

void Process::terminate_all(Duration grace) {
  if (!ending_ && !timer_.pending()) {
    timer_.after(grace, [this] { kill(); });
    signal_new_groups();
  }
}

// A shell does not pass the signal on, so the first process's whole group gets it. A launcher such as
// torchrun does pass it to the groups that it made, and a second one could cut a checkpoint short. So those
// get it from us only once they are orphans, which makes them children of init.
void Process::signal_new_groups() {
  if (!cgroup_.populated()) {
    kill();
    return;
  }
  for (const pid_t group : groups_of_children(cgroup_.processes(), sandbox_.init_pid())) {
    if (signalled_groups_.insert(group).second) {
      killpg(group, SIGTERM);
    }
  }
  next_look_.after(kLookInterval, [this] { signal_new_groups(); });
}

void Process::kill() {
  if (std::exchange(ending_, true)) {
    return;
  }
  next_look_.cancel();
  if (pidfd_) {
    send_signal(pidfd_, SIGKILL);
  }
  timer_.after(Duration::zero(), [this] { await_end(Duration::zero()); });
}

// It polls, since cgroup v1 has no event for this. There is no deadline: what may still hold a GPU is not
// gone.
void Process::await_end(Duration waited) {
  cgroup_.kill();
  // A template that is busy importing reaps late.
  if (!end_.wait_status && pid_ != 0) {
    end_.wait_status = zombie_status(pid_);
  }
  const bool status_may_come = pid_ != 0 && !end_.wait_status && waited < kStatusPatience;
  if (status_may_come || cgroup_.populated()) {
    const Duration pause = std::clamp<Duration>(waited / 8, 1ms, 1s);
    timer_.after(pause, [this, waited = waited + pause] { await_end(waited); });
    return;
  }
  if (channel_) {
    channel_->drain();
  }
  for (std::optional<OutputPipe>* output : {&stdout_, &stderr_}) {
    if (*output) {
      (*output)->finish();
    }
  }
  ProcessEnd end = end_;
  end.out_of_memory = cgroup_.out_of_memory_kills() > 0;
  end.last_output = fmt::format("{}", fmt::join(last_lines_, "\n"));
  std::exchange(handlers_, {}).on_gone(end);
}

}  // namespace stoker
