#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <ranges>

#include "core/control/endpoints.h"
#include "core/control/jobs.h"
#include "core/control/nodes.h"
#include "core/control/replicas.h"
#include "core/control/settle.h"
#include "core/control/tenants.h"

namespace stoker::control {

constexpr TenantId kAda{1};
constexpr TenantId kBob{2};

inline Node node_with(int number, int gpus) {
  Node node{NodeId{number}, fmt::format("n{}", number), kOneCpu * 8, gibibytes(64)};
  node.address = fmt::format("10.0.0.{}", number);
  for (int index = 0; index < gpus; ++index) {
    node.gpus.push_back({index, fmt::format("GPU-{}-{}", number, index), "L4", gibibytes(24)});
  }
  return node;
}

inline EndpointSpec endpoint_spec(const std::string& name, int gpus = 0, const std::string& version = "1") {
  return {name, {.command = {"serve", version}, .resources = {.gpu = {.count = gpus}}}};
}

inline JobSpec job_spec(const std::string& name, int gpus = 1, int workers = 1) {
  return {.name = name,
          .workload = {.command = {"train"}, .resources = {.gpu = {.count = gpus}}},
          .workers = workers};
}

// Keeps what the real store would, from records alone.
struct MemoryStore {
  void write(const Node& node) { nodes[node.id] = node; }
  void write(const Endpoint& endpoint) { endpoints[endpoint.id] = endpoint; }
  void write(const Revision& revision) { revisions[revision.id] = revision; }
  void write(const Quarantine& quarantine) { quarantines[quarantine.uuid] = quarantine; }
  void write(const ReleasedGpu& released) { quarantines.erase(released.uuid); }
  void write(const RecentUse& use) { recent_use[use.tenant] = use; }
  void write(const ChangedWorker& changed) {
    runs.at(changed.job).at(changed.attempt).workers.at(changed.rank) = changed.worker;
  }
  void write(const Replica& replica) {
    replicas[replica.id] = replica;
    if (replica.exit) {
      last_exit = *replica.exit;
      replicas.erase(replica.id);
    }
  }
  void write(const DeletedEndpoint& deleted) {
    endpoints.erase(deleted.endpoint);
    std::erase_if(revisions, [&](const auto& entry) { return entry.second.endpoint == deleted.endpoint; });
  }
  void write(const Job& job) {
    Job& stored = jobs[job.id];
    EXPECT_FALSE(is_final(stored.state)) << "a final state changed";
    EXPECT_EQ(job.version, stored.version + 1);
    stored = job;
  }
  void write(const Run& run) {
    std::vector<Run>& all = runs[run.job];
    if (run.attempt == std::ssize(all)) {
      all.emplace_back();
    }
    EXPECT_FALSE(all.at(run.attempt).end) << "a run changed after its end";
    all.at(run.attempt) = run;
  }

  StoredState load() const {
    StoredState stored{values(tenants), values(nodes), values(endpoints), values(revisions),
                       values(replicas)};
    stored.recent_use = values(recent_use);
    stored.quarantines = values(quarantines);
    for (const auto& [id, job] : jobs) {
      stored.last_job_number = std::max(stored.last_job_number, job.number);
      if (!is_final(job.state)) {
        stored.jobs.push_back(job);
      }
    }
    std::ranges::sort(stored.jobs, {}, [](const Job& job) { return std::pair(job.number, job.array_index); });
    for (const auto& [id, all] : runs) {
      if (!all.back().end) {
        stored.runs.push_back(all.back());
      }
    }
    return stored;
  }

  template <typename Key, typename Value>
  static std::vector<Value> values(const std::map<Key, Value>& map) {
    const auto view = std::views::values(map);
    return {view.begin(), view.end()};
  }

  std::map<TenantId, Tenant> tenants;
  std::map<NodeId, Node> nodes;
  std::map<EndpointId, Endpoint> endpoints;
  std::map<RevisionId, Revision> revisions;
  std::map<ReplicaId, Replica> replicas;
  Exit last_exit;  // of a replica
  std::map<JobId, Job> jobs;
  std::map<JobId, std::vector<Run>> runs;
  std::map<TenantId, RecentUse> recent_use;
  std::map<std::string, Quarantine> quarantines;
};

// Plays the users, the gateway, the nodes, the store and the clock.
class Rig {
 public:
  // A replica or worker that a node has been told to start, and not to forget.
  struct Process {
    NodeId node;
    Allocation allocation;
    ReplicaStatus status;
    bool told_to_stop = false;
    int ordered_turn = 0;
    Bytes room;  // to park in
  };

  Rig() { add_tenant(kAda, 0); }

  template <typename Event>
  void happen(Event event) {
    Effects effects;
    event(Step{state, effects, now});
    review_at = settle({state, effects, now});
    for (int round = 0; review_at && *review_at <= now && round < kMaxRounds; ++round) {
      review_at = settle({state, effects, now});
    }
    carry_out(effects);
  }

  template <typename Event>
  auto ask(Event event) {
    std::optional<decltype(event(std::declval<Step>()))> result;
    happen([&](Step step) { result = event(step); });
    return result.value();
  }

  // Time passes only from one review to the next, so a test fails if control forgets to ask for one.
  void wait(Duration duration) {
    const Time end = now + duration;
    while (review_at && *review_at > now && *review_at <= end) {
      now = *review_at;
      happen([](Step) {});
    }
    now = end;
  }

  void add_tenant(TenantId id, int quota) {
    store.tenants[id] = {id, id == kAda ? "ada" : "bob", 0, {.quota = kWholeGpu * quota}};
    happen([&](Step step) { set_tenant(step, store.tenants.at(id)); });
  }

  void connect(const Node& node) {
    std::vector<ReplicaStatus> statuses;
    for (const auto& [id, process] : processes) {
      if (process.node == node.id) {
        statuses.push_back(process.status);
      }
    }
    happen([&](Step step) { node_connected(step, node, statuses, {}); });
  }
  void disconnect(NodeId node) {
    happen([&](Step step) { node_disconnected(step, node); });
  }
  void reboot(NodeId node) {
    std::erase_if(processes, [&](const auto& entry) { return entry.second.node == node; });
    disconnect(node);
    connect(store.nodes.at(node));
  }
  void restart_server() {
    happen([&](Step step) { step.state = restore(store.load(), ++seed_); });
  }

  void ready(ReplicaId id) {
    processes.at(id).status = {id, 7, StartReport{}};
    report(id);
  }
  // It parks in `memory`, or resumes in `time`, as it was told to.
  void finish_turn(ReplicaId id, Bytes memory = {}, Duration time = {}) {
    Process& process = processes.at(id);
    ASSERT_EQ(process.ordered_turn, process.status.turn + 1);
    process.status.turn += 1;
    if (process.status.parked()) {
      process.status.parked_memory = memory;
      process.allocation = {};
    } else {
      process.status.start = StartReport{Tier::Parked, {{"restore", time}}};
    }
    report(id);
  }
  void end(ReplicaId id, ExitKind kind) {
    now += 1ms;
    const bool clean = kind == ExitKind::Succeeded || kind == ExitKind::Stopped;
    processes.at(id).status.exit = Exit{kind, clean ? 0 : 3, "boom", now};
    report(id);
  }

  Result<Deployed> try_deploy(const EndpointSpec& spec, TenantId tenant = kAda) {
    return ask([&](Step step) { return control::deploy(step, tenant, spec); });
  }
  Deployed deploy(const EndpointSpec& spec) { return try_deploy(spec).value(); }
  ReplicaId serve(const EndpointSpec& spec) {
    deploy(spec);
    const ReplicaId id = started.back();
    ready(id);
    return id;
  }
  EndpointControl& endpoint(const std::string& name) {
    return state.endpoints.at(state.id_of(kAda, name).value());
  }
  void load(const std::string& name, int queued, std::vector<TargetLoad> targets = {}) {
    happen([&](Step step) { load_reported(step, {endpoint(name).endpoint.id, queued, 0, targets}); });
  }

  Result<JobId> try_submit(JobSpec spec, TenantId tenant = kAda, const std::vector<JobId>& after = {}) {
    std::vector<Predecessor> earlier;
    for (const JobId id : after) {
      spec.after.push_back(name_of(job(id)));
      earlier.push_back({id, job(id).state});
    }
    return ask([&](Step step) { return control::submit(step, tenant, spec, earlier); });
  }
  JobId submit(const JobSpec& spec, TenantId tenant = kAda, const std::vector<JobId>& after = {}) {
    return try_submit(spec, tenant, after).value();
  }
  Result<> tell(JobId id, Result<> (*wish)(Step, TenantId, JobId)) {
    return ask([&](Step step) { return wish(step, job(id).tenant, id); });
  }

  const Job& job(JobId id) const { return store.jobs.at(id); }
  JobState state_of(JobId id) const { return job(id).state; }
  std::string reason(JobId id) const { return reason_of(state, job(id), now); }
  const Run& last_run(JobId id) const { return store.runs.at(id).back(); }
  ReplicaId worker(JobId id, int rank = 0) const { return last_run(id).workers.at(rank).id; }

  // Every worker of its run that is left.
  void end_workers(JobId id, ExitKind kind) {
    for (const Worker& left : std::vector(last_run(id).workers)) {
      if (!left.exit) {
        end(left.id, kind);
      }
    }
  }

  State state{1};
  Time now{1000h};
  std::optional<Time> review_at;
  MemoryStore store;
  std::map<ReplicaId, Process> processes;
  bool commands_arrive = true;
  std::vector<ReplicaId> started;  // replicas
  std::vector<StartWorker> started_workers;
  std::vector<ReplicaId> stopped;
  std::map<NodeId, GpuOrders> orders;
  std::map<JobId, std::string> logs;

 private:
  static constexpr int kMaxRounds = 1000;

  void report(ReplicaId id) {
    const Process process = processes.at(id);
    if (state.connected(process.node)) {
      happen([&](Step step) { replica_reported(step, process.node, process.status); });
    }
  }

  void carry_out(const Effects& effects) {
    for (const Record& record : effects.records) {
      std::visit([&](const auto& object) { store.write(object); }, record);
    }
    for (const Effects::Note& note : effects.notes) {
      logs[JobId{note.owner.value}] += note.text + "\n";
    }
    for (const auto& [node, command] : effects.commands) {
      if (commands_arrive && state.connected(node)) {
        std::visit([&](const auto& message) { obey(node, message); }, command);
      }
    }
  }

  void obey(NodeId node, const StartReplica& start) {
    started.push_back(start.replica);
    processes.emplace(start.replica, Process{node, start.allocation, {start.replica}});
  }
  void obey(NodeId node, const StartWorker& start) {
    started_workers.push_back(start);
    processes.emplace(start.replica, Process{node, start.allocation, {start.replica}});
  }
  void obey(NodeId, const StopReplica& stop) {
    stopped.push_back(stop.replica);
    if (processes.contains(stop.replica)) {
      processes.at(stop.replica).told_to_stop = true;
    }
  }
  void obey(NodeId, const ForgetReplica& forget) { processes.erase(forget.replica); }
  void obey(NodeId, const ParkReplica& park) {
    Process& process = processes.at(park.replica);
    process.ordered_turn = park.turn;
    process.room = park.room;
  }
  void obey(NodeId, const ResumeReplica& resume) {
    Process& process = processes.at(resume.replica);
    process.ordered_turn = resume.turn;
    process.allocation = resume.allocation;
  }
  void obey(NodeId node, const GpuOrders& given) { orders[node] = given; }
  void obey(NodeId, const DropTemplate&) {}
  void obey(NodeId, const InjectGpuFault&) {}

  std::uint64_t seed_ = 1;
};

// A story that starts with node n1, which has `Gpus`.
template <int Gpus>
class Story : public Rig, public testing::Test {
 protected:
  Story() { connect(n1_); }

  const Node n1_ = node_with(1, Gpus);
};

}  // namespace stoker::control
