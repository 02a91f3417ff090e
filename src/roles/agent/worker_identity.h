#pragma once

#include <optional>
#include <string>

#include "core/model/command.h"
#include "core/model/gang_network.h"
#include "platform/os/process.h"

// How a worker is known to the rest of its gang, and what it is told about them.
namespace stoker {

// The rest need a worker that has passed this.
Result<> check_worker(const StartWorker& start);

std::string worker_hostname(const StartWorker& start, int rank);

// Lines for /etc/hosts that name every worker.
std::string gang_hosts(const StartWorker& start);

// None if it is alone, or uses its node's network.
std::optional<GangNetwork> gang_network_of(const StartWorker& start);

// Adds what torchrun, torch.distributed, NCCL and the user's own launcher read.
Result<> add_worker_variables(Environment& env, const StartWorker& start);

// How many processes its launcher should start.
int processes_of(const StartWorker& start);

}  // namespace stoker
