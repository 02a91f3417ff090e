#include "roles/agent/replica_directory.h"

#include <fcntl.h>

#include "platform/os/file.h"
#include "platform/sandbox/replica_socket.h"

namespace stoker {

Result<> ReplicaDirectory::add(const KeptReplica& replica) {
  Fd network_namespace = TRY(open_file(replica.network_namespace, O_RDONLY));
  auto entry = std::make_shared<const Entry>(Entry{std::move(network_namespace), replica.address});
  const std::scoped_lock lock(mutex_);
  entries_[replica.status.replica] = std::move(entry);
  return {};
}

void ReplicaDirectory::remove(ReplicaId replica) {
  const std::scoped_lock lock(mutex_);
  entries_.erase(replica);
}

Result<Fd> ReplicaDirectory::connect(ReplicaId replica) const {
  std::unique_lock lock(mutex_);
  const auto found = entries_.find(replica);
  if (found == entries_.end()) {
    return fail(ErrorCode::Unavailable, "replica {} is not running on this node", replica);
  }
  const std::shared_ptr<const Entry> entry = found->second;
  lock.unlock();
  return connect_to_replica(entry->network_namespace, entry->address);
}

}  // namespace stoker
