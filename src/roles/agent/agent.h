#pragma once

#include <memory>
#include <string>

#include "core/model/node.h"
#include "platform/os/event_loop.h"
#include "roles/agent/options.h"

namespace stoker {

// Runs replicas on this machine for a server. Destroying it leaves them running, for the next agent to take
// over.
class Agent {
 public:
  // Finds the GPUs, and sets up the firewall and the parent cgroup.
  static Result<std::unique_ptr<Agent>> open(EventLoop& loop, const AgentOptions& options);
  ~Agent();

  const Node& node() const;

  // Takes over an earlier agent's sandboxes, then dials the server. Call it before the loop runs.
  Result<> start(const std::string& server_url, const std::string& credential);

  // A non-blocking socket to a ready replica. Safe from any thread.
  Result<Fd> connect_to(ReplicaId replica) const;

  // These two are for when the loop has stopped. The first ends every sandbox; the second undoes `open` if
  // there is none.
  Result<> remove_sandboxes();
  Result<> release_machine();

 private:
  struct State;
  explicit Agent(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace stoker
