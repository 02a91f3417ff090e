#include "roles/keeper/sandbox.h"

#include <fcntl.h>

#include <csignal>

#include "platform/os/process.h"
#include "platform/sandbox/gang_link.h"
#include "platform/sandbox/network.h"
#include "platform/sandbox/runtime.h"
#include "protocol/runner_messages.h"

namespace stoker {
namespace {

// Init's children wait here until they are moved to cgroups of their own.
constexpr CgroupLimits kInitLimits{kOneCpu / 8, kOneCpu, mebibytes(256), 1024};

}  // namespace

Result<std::unique_ptr<Sandbox>> Sandbox::launch(EventLoop& loop, const SandboxConfig& config,
                                                 const SandboxFolder& folder, LogBuffer& log) {
  std::unique_ptr<Sandbox> sandbox(new Sandbox(loop, config, folder, log));
  TRY(sandbox->start_init());
  TRY(sandbox->connect_network());
  return sandbox;
}

Sandbox::~Sandbox() {
  if (init_pid_ > 0) {
    kill(init_pid_, SIGKILL);  // it is our child and not yet reaped, so the pid is still its own
    wait_for_exit(init_pid_);
  }
}

Result<> Sandbox::start_init() {
  const Cgroup cgroup = Cgroup(config_.cgroup).child(cgroup_prefix(config_.id) + "init");
  TRY(cgroup.create());
  TRY(cgroup.limit(kInitLimits));
  TRY(cgroup.allow_only({}));

  auto [ours, theirs] = TRY(PacketChannel::make_sockets());
  init_pid_ = TRY(launch_sandbox(config_, folder_, theirs));
  const auto on_packet = [this](std::string_view packet, pid_t) {
    const Result<runner::FromRunner> message = from_json<runner::FromRunner>(packet);
    if (const auto* exit = message ? std::get_if<runner::Exited>(&*message) : nullptr) {
      exited(exit->pid, exit->status);
    }
  };
  const auto on_closed = [this] {
    alive_ = false;
    on_init_ended_();
  };
  init_.emplace(loop_, std::move(ours), PacketChannel::Handlers{on_packet, on_closed});
  return cgroup.add(init_pid_);
}

Result<> Sandbox::connect_network() {
  network_namespace_ = TRY(open_file(fmt::format("/proc/{}/ns/net", init_pid_), O_RDONLY));
  if (config_.host_network) {
    return {};
  }
  address_ = TRY(connect_sandbox(network_namespace_, config_.link, config_.subnet));
  relay_ = TRY(LoopbackRelay::start(loop_, network_namespace_, config_.services));
  return config_.gang ? join_gang(network_namespace_, *config_.gang).context("its gang's network")
                      : Result<>();
}

Cgroup Sandbox::next_cgroup() {
  return Cgroup(config_.cgroup).child(cgroup_prefix(config_.id) + std::to_string(++cgroups_made_));
}

void Sandbox::expect_exit(int inner_pid, std::function<void(int)> handler) {
  exit_handlers_[inner_pid] = std::move(handler);
}

void Sandbox::forget_exit(int inner_pid) {
  exit_handlers_.erase(inner_pid);
}

void Sandbox::exited(int inner_pid, int status) {
  if (const auto handler = exit_handlers_.extract(inner_pid)) {
    handler.mapped()(status);
  }
}

}  // namespace stoker
