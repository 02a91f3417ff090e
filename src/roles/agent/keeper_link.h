#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "platform/os/line_stream.h"
#include "roles/agent/machine.h"

namespace stoker {

// The agent's end of one sandbox: it sets the folder up, starts or finds the keeper, talks to it, and clears
// up after it. Destroying the link leaves the sandbox running.
class KeeperLink {
 public:
  struct Services {
    EventLoop& loop;
    WorkerPool& workers;
    const Machine& machine;
  };

  struct Handlers {
    std::function<void(FromKeeper&)> on_message;
    // Its processes are gone and nothing of it is left. `failure` is why, if it never started or its keeper
    // said so. The handler may destroy the link, and nothing else may while its loop runs.
    std::function<void(const std::string& failure)> on_gone;
  };

  KeeperLink(Services services, SandboxId id, Handlers handlers)
      : services_(services), id_(id), handlers_(std::move(handlers)), retry_(services.loop) {}

  // Runs `set_up` on a worker, then starts the keeper.
  void start(std::move_only_function<Result<SandboxConfig>()> set_up);

  // For a sandbox from an earlier run.
  void reconnect();

  // Held until there is a keeper.
  void send(const ToKeeper& message);

  // Ends the sandbox without asking its keeper. Not while it is being set up.
  void remove(std::string failure);
  bool removing() const { return removing_; }

 private:
  Result<> spawn_keeper();
  Result<> connect();
  void receive(std::string_view line);

  Services services_;
  SandboxId id_;
  Handlers handlers_;
  std::optional<LineStream> stream_;
  std::deque<std::string> held_;
  pid_t child_ = 0;
  bool removing_ = false;
  Timer retry_;
};

}  // namespace stoker
