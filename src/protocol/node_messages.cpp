// The JSON of agent_messages.h, keeper_messages.h and runner_messages.h, which share many types.

#include "protocol/keeper_messages.h"
#include "protocol/model_fields.h"
#include "protocol/runner_messages.h"

namespace stoker {

BOOST_DESCRIBE_STRUCT(Tenant, (), (id, name, number))
BOOST_DESCRIBE_STRUCT(StartReplica, (), (replica, tenant, endpoint, revision, spec, allocation))
BOOST_DESCRIBE_STRUCT(Peer, (), (node, node_address, gpus))
BOOST_DESCRIBE_STRUCT(StartWorker, (),
                      (replica, tenant, job, spec, allocation, rank, attempt, array_index, gang, peers))
BOOST_DESCRIBE_STRUCT(StopReplica, (), (replica))
BOOST_DESCRIBE_STRUCT(ForgetReplica, (), (replica))
BOOST_DESCRIBE_STRUCT(DropTemplate, (), (revision, for_good))
BOOST_DESCRIBE_STRUCT(ReplicaStatus, (), (replica, pid, start, exit, turn, parked_memory))
BOOST_DESCRIBE_STRUCT(ParkReplica, (), (replica, turn, room))
BOOST_DESCRIBE_STRUCT(ResumeReplica, (), (replica, turn, allocation))
BOOST_DESCRIBE_STRUCT(GpuOrders, (), (quarantined, change_mig_mode))
BOOST_DESCRIBE_STRUCT(InjectGpuFault, (), (uuid, fault, xid))
BOOST_DESCRIBE_STRUCT(ReplicaGpuUse, (), (replica, memory, compute_pct))
BOOST_DESCRIBE_STRUCT(GpuReadings, (), (gpus, replicas))
BOOST_DESCRIBE_STRUCT(NodeChanged, (), (node))
BOOST_DESCRIBE_STRUCT(AgentHello, (), (node, replicas, templates, revisions, faults))
BOOST_DESCRIBE_STRUCT(TemplateChanged, (), (status))
BOOST_DESCRIBE_STRUCT(TemplateGone, (), (revision))
BOOST_DESCRIBE_STRUCT(LogBatch, (), (tenant, owner, sandbox, lines))
BOOST_DESCRIBE_STRUCT(LogsStored, (), (sandbox, up_to))

BOOST_DESCRIBE_ENUM(SandboxKind, Python, Server, Task, Worker)
BOOST_DESCRIBE_ENUM(MountMode, ReadOnly, Writable, Scratch)
BOOST_DESCRIBE_ENUM(ForkMode, Snapshot, Imports, Never)
BOOST_DESCRIBE_STRUCT(DeviceNode, (), (path, major, minor))
BOOST_DESCRIBE_STRUCT(HostService, (), (address, port, udp))
BOOST_DESCRIBE_STRUCT(GangNetwork, (), (key, rank, node_addresses))
BOOST_DESCRIBE_STRUCT(Mount, (), (source, target, mode))
BOOST_DESCRIBE_STRUCT(SandboxConfig, (),
                      (id, kind, tenant, owner, revision, machine_fingerprint, runtime, runtime_state, init,
                       cgroup, link, subnet, services, hostname, first_user_id, mounts, hidden_paths, devices,
                       shared_memory, command, env, working_directory, start_timeout, port, ready_path,
                       concurrency, snapshot, fork_verdict, job, rank, grace, host_network, gang))
BOOST_DESCRIBE_STRUCT(ReplicaAddress, (), (host, port))
BOOST_DESCRIBE_STRUCT(RunReplica, (), (replica, allocation, devices, phases, cpus, memory_nodes, variables))
BOOST_DESCRIBE_STRUCT(WakeReplica, (), (turn, order))
BOOST_DESCRIBE_STRUCT(KillReplica, (), (replica, kind, message))
BOOST_DESCRIBE_STRUCT(KeptReplica, (), (status, network_namespace, address, allocation, cgroup))
BOOST_DESCRIBE_STRUCT(KeeperSynced, (), (retiring))
BOOST_DESCRIBE_STRUCT(ForkVerdict, (), (mode, reason))
BOOST_DESCRIBE_STRUCT(NodeIdentity, (), (node, instance, cgroup))

namespace runner {

BOOST_DESCRIBE_STRUCT(Prepare, (), (snapshot, env))
BOOST_DESCRIBE_STRUCT(Fork, (), ())
BOOST_DESCRIBE_STRUCT(StandBy, (), ())
BOOST_DESCRIBE_STRUCT(Serve, (), (concurrency, env, memory_node))
BOOST_DESCRIBE_STRUCT(Hello, (), (pid))
BOOST_DESCRIBE_STRUCT(Exited, (), (pid, status))
BOOST_DESCRIBE_STRUCT(ExecFailed, (), (error))
BOOST_DESCRIBE_STRUCT(Prepared, (), (modules))
BOOST_DESCRIBE_STRUCT(Unsafe, (), (reason))
BOOST_DESCRIBE_STRUCT(Failed, (), (message))
BOOST_DESCRIBE_STRUCT(StandingBy, (), ())
BOOST_DESCRIBE_STRUCT(TimedStep, (), (name, us))
BOOST_DESCRIBE_STRUCT(Ready, (), (phases))
BOOST_DESCRIBE_STRUCT(Learned, (), ())

}  // namespace runner

STOKER_JSON(FromAgent);
STOKER_JSON(ToAgent);
STOKER_JSON(FromKeeper);
STOKER_JSON(ToKeeper);
STOKER_JSON(SandboxConfig);
STOKER_JSON(ForkVerdict);
STOKER_JSON(NodeIdentity);
STOKER_JSON(runner::FromRunner);
STOKER_JSON(runner::ToRunner);

}  // namespace stoker
