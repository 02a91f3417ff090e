#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>

#include "roles/agent/keeper_link.h"
#include "roles/agent/sandbox_setup.h"

namespace stoker {

// Builds Python environments, each once however many wait for it, in sandboxes of their own.
class ImageBuilds {
 public:
  static constexpr int kMaxAtOnce = 2;

  ImageBuilds(KeeperLink::Services services, std::function<void(const LogBatch&)> send_logs);

  // `done` runs once the occupant's environment exists or cannot be built: at once, if there is nothing to
  // do.
  void ensure(SandboxId waiter, const Occupant& occupant, std::function<void(Result<>)> done);

  // A build that nobody waits for is stopped.
  void cancel(SandboxId waiter);

  void logs_stored(const LogsStored& stored);

 private:
  struct Build {
    SandboxId sandbox;
    Occupant occupant;
    Path destination;
    std::map<SandboxId, std::function<void(Result<>)>> waiters;
    std::unique_ptr<KeeperLink> link;  // once it runs
    std::optional<Exit> exit;
  };

  void start_next();
  void receive(Build& build, FromKeeper& message);
  void conclude(std::list<Build>::iterator build, const std::string& failure);

  KeeperLink::Services services_;
  std::function<void(const LogBatch&)> send_logs_;
  IdSource ids_;
  std::list<Build> builds_;
};

}  // namespace stoker
