#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "platform/os/packet_channel.h"
#include "platform/sandbox/cgroup.h"
#include "platform/sandbox/loopback_relay.h"
#include "platform/sandbox/sandbox_folder.h"
#include "roles/keeper/log_buffer.h"

namespace stoker {

// The container itself: its init, its network and its cgroups' names. Destroying it ends every process in it.
class Sandbox {
 public:
  static Result<std::unique_ptr<Sandbox>> launch(EventLoop& loop, const SandboxConfig& config,
                                                 const SandboxFolder& folder, LogBuffer& log);
  ~Sandbox();

  EventLoop& loop() const { return loop_; }
  const SandboxConfig& config() const { return config_; }
  const SandboxFolder& folder() const { return folder_; }
  LogBuffer& log() const { return log_; }
  uid_t root_user() const { return static_cast<uid_t>(config_.first_user_id); }

  PacketChannel& init() { return *init_; }
  pid_t init_pid() const { return init_pid_; }
  bool alive() const { return alive_; }
  void when_init_ends(std::function<void()> handler) { on_init_ended_ = std::move(handler); }
  const Fd& network_namespace() const { return network_namespace_; }
  const std::string& address() const { return address_; }

  Cgroup next_cgroup();

  // Parents report their children's wait statuses by the pids that they see.
  void expect_exit(int inner_pid, std::function<void(int status)> handler);
  void forget_exit(int inner_pid);
  void exited(int inner_pid, int status);

 private:
  Sandbox(EventLoop& loop, const SandboxConfig& config, const SandboxFolder& folder, LogBuffer& log)
      : loop_(loop), config_(config), folder_(folder), log_(log) {}

  Result<> start_init();
  Result<> connect_network();

  EventLoop& loop_;
  const SandboxConfig& config_;
  const SandboxFolder& folder_;
  LogBuffer& log_;
  pid_t init_pid_ = 0;
  std::optional<PacketChannel> init_;
  bool alive_ = true;
  std::function<void()> on_init_ended_ = [] {};
  Fd network_namespace_;
  std::string address_;
  std::unique_ptr<LoopbackRelay> relay_;
  int cgroups_made_ = 0;
  std::map<int, std::function<void(int)>> exit_handlers_;
};

}  // namespace stoker
