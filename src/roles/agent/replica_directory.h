#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "platform/os/fd.h"
#include "protocol/keeper_messages.h"

namespace stoker {

// How to reach each ready replica on this node. Safe from any thread, so that a gateway in the same process
// connects to a replica without a relay, and without waiting for the agent's loop.
class ReplicaDirectory {
 public:
  Result<> add(const KeptReplica& replica);
  void remove(ReplicaId replica);

  Result<Fd> connect(ReplicaId replica) const;

 private:
  struct Entry {
    Fd network_namespace;
    ReplicaAddress address;
  };

  mutable std::mutex mutex_;
  std::unordered_map<ReplicaId, std::shared_ptr<const Entry>> entries_;
};

}  // namespace stoker
