#pragma once

#include <memory>
#include <string>
#include <vector>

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

  enum class Calls : std::uint8_t {
    Direct,  // from a gateway in this process, by `connect_to`
    Relayed,
  };

  // Takes over an earlier agent's sandboxes, then dials the server. Call it before the loop runs.
  Result<> start(std::vector<std::string> server_urls, const std::string& credential, Calls calls);

  // Hangs up on the server, which then sends no new call, and runs `done` once the relayed calls are over, or
  // else at the deadline. A repeat replaces both.
  void withdraw(Duration deadline, Task done);

  // As `withdraw`, for a node whose replicas are to stop. It stays in touch for their logs and exits, and has
  // the server stop its gangs' workers on other nodes too.
  void give_notice(Duration deadline, Task done);

  // Of its workers; zero if it has none.
  Duration longest_grace() const;

  // After `give_notice`. Asks every replica to exit, and runs `done` once they have, or else at the deadline.
  void stop_replicas(Duration deadline, Task done);

  // A non-blocking socket to a ready replica. Safe from any thread.
  Result<Fd> connect_to(ReplicaId replica) const;

  // These two are for when the loop has stopped. The first ends every sandbox; the second undoes `open` if
  // there is none.
  Result<> remove_sandboxes();
  Result<> release_machine();

  // After `give_notice`, when the loop has stopped. Ends every sandbox, and tells the server how the replicas
  // ended, or else leaves that for the next agent to tell. It blocks.
  Result<> take_leave();

 private:
  struct State;
  explicit Agent(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace stoker
