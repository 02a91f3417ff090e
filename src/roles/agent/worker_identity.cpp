#include "roles/agent/worker_identity.h"

#include <algorithm>

#include "core/model/name.h"
#include "platform/sandbox/gang_link.h"
#include "platform/sandbox/network.h"

namespace stoker {
namespace {

constexpr int kMasterPort = 29500;  // PyTorch's usual one
// On their nodes' network gangs need a port each, below those that the kernel gives to outgoing connections.
constexpr int kFirstHostMasterPort = 16'000;
constexpr int kFirstEphemeralPort = 32768;
constexpr std::size_t kRankSuffixLength = 5;

static_assert(kFirstHostMasterPort + kMaxGangs < kFirstEphemeralPort);
static_assert(kMaxWorkers <= 10'000, "a rank has at most four digits");

bool is_alone(const StartWorker& start) {
  return start.peers.size() == 1;
}

std::vector<std::string> addresses_by_rank(const StartWorker& start) {
  if (is_alone(start)) {
    return {"127.0.0.1"};
  }
  std::vector<std::string> addresses;
  addresses.reserve(start.peers.size());
  for (const Peer& peer : start.peers) {
    const int rank = static_cast<int>(addresses.size());
    addresses.push_back(start.spec.host_network ? peer.node_address : gang_address(rank));
  }
  return addresses;
}

Result<int> master_port(const StartWorker& start) {
  if (!start.spec.host_network) {
    return kMasterPort;
  }
  return is_alone(start) ? unused_port() : kFirstHostMasterPort + start.gang;
}

// Empty if the node is known by an address that it does not have, as behind NAT.
Result<std::string> link_to_peers(const StartWorker& start, const std::string& own_address) {
  if (is_alone(start)) {
    return "lo";
  }
  return start.spec.host_network ? TRY(links_by_address())[own_address] : std::string(kGangLink);
}

void add_job_variables(Environment& env, const StartWorker& start,
                       const std::vector<std::string>& addresses) {
  int gpus = 0;
  for (const Peer& peer : start.peers) {
    gpus += peer.gpus;
  }
  env["STOKER_JOB"] = start.spec.name;
  env["STOKER_JOB_ID"] = start.job.text();
  env["STOKER_RANK"] = std::to_string(start.rank);
  env["STOKER_WORKERS"] = std::to_string(addresses.size());
  env["STOKER_PEERS"] = fmt::format("{}", fmt::join(addresses, ","));
  env["STOKER_GANG_GPUS"] = std::to_string(gpus);
  env["STOKER_ATTEMPT"] = std::to_string(start.attempt);
  if (start.array_index) {
    env["STOKER_ARRAY_INDEX"] = std::to_string(*start.array_index);
  }
}

// torchrun takes each flag's default from PET_FLAG, and replaces the others for the processes that it starts.
void add_torch_variables(Environment& env, const StartWorker& start, const std::string& master, int port) {
  env["MASTER_ADDR"] = env["PET_MASTER_ADDR"] = master;
  env["MASTER_PORT"] = env["PET_MASTER_PORT"] = std::to_string(port);
  env["WORLD_SIZE"] = env["PET_NNODES"] = std::to_string(start.peers.size());
  env["RANK"] = env["NODE_RANK"] = env["PET_NODE_RANK"] = std::to_string(start.rank);
  // A number, since "gpu" would fail on simulated GPUs.
  env["PET_NPROC_PER_NODE"] = std::to_string(processes_of(start));
  // Or it would kill its processes 30 s after SIGTERM, whatever the grace.
  env["PET_SHUTDOWN_TIMEOUT"] =
      std::to_string(std::chrono::ceil<std::chrono::seconds>(start.spec.grace).count());
}

// gRPC and HTTP clients would otherwise ask the node's proxy for a peer.
void keep_gang_from_proxy(Environment& env) {
  for (const char* name : {"NO_PROXY", "no_proxy"}) {
    if (const auto list = env.find(name); list != env.end()) {
      list->second += "," + kGangSubnet.text();
    }
  }
}

}  // namespace

Result<> check_worker(const StartWorker& start) {
  if (start.rank < 0 || start.rank >= std::ssize(start.peers) || std::ssize(start.peers) > kMaxWorkers) {
    return fail(ErrorCode::InvalidInput, "the server gave it rank {} in a gang of {}", start.rank,
                start.peers.size());
  }
  if (start.spec.workload.command.empty()) {
    return fail(ErrorCode::InvalidInput, "it has nothing to run; give the job a `command`");
  }
  return {};
}

std::string worker_hostname(const StartWorker& start, int rank) {
  return fmt::format("{}-{}", start.spec.name.substr(0, kMaxNameLength - kRankSuffixLength), rank);
}

// PyTorch connects with IPv6 sockets, and looks up the name of each end in that form. Without the second line
// it would ask the resolver, and wait if there is none.
std::string gang_hosts(const StartWorker& start) {
  std::string lines;
  int rank = 0;
  for (const std::string& address : addresses_by_rank(start)) {
    lines += fmt::format("{0} {1}\n::ffff:{0} {1}.mapped\n", address, worker_hostname(start, rank++));
  }
  return lines;
}

std::optional<GangNetwork> gang_network_of(const StartWorker& start) {
  if (is_alone(start) || start.spec.host_network) {
    return std::nullopt;
  }
  GangNetwork gang{fmt::format("{}/{}/{}", start.job, start.attempt, start.gang), start.rank};
  for (const Peer& peer : start.peers) {
    gang.node_addresses.push_back(peer.node_address);
  }
  return gang;
}

Result<> add_worker_variables(Environment& env, const StartWorker& start) {
  const std::vector<std::string> addresses = addresses_by_rank(start);
  add_job_variables(env, start, addresses);
  add_torch_variables(env, start, addresses.front(), TRY(master_port(start)));
  const std::string link = TRY(link_to_peers(start, addresses[static_cast<std::size_t>(start.rank)]));
  if (!link.empty()) {
    env["GLOO_SOCKET_IFNAME"] = link;
    // To NCCL a bare name is a prefix, and a node's eth1 would match its eth10 too.
    env["NCCL_SOCKET_IFNAME"] = start.spec.host_network ? "=" + link : link;
  }
  if (!is_alone(start) && !start.spec.host_network) {
    keep_gang_from_proxy(env);
  }
  return {};
}

int processes_of(const StartWorker& start) {
  return std::max(1, static_cast<int>(start.allocation.gpus.size()));
}

}  // namespace stoker
