#pragma once

#include "base/result.h"
#include "core/model/sandbox.h"
#include "platform/os/fd.h"

// Non-blocking sockets in a sandbox's network namespace. Safe on any thread.
namespace stoker {

// It may still be connecting.
Result<Fd> connect_to_replica(const Fd& network_namespace, const ReplicaAddress& address);

Result<Fd> listen_for_replica(const Fd& network_namespace, const ReplicaAddress& address);

}  // namespace stoker
