#include <random>

#include "core/control/gpus.h"
#include "core/control/test_rig.h"

namespace stoker::control {
namespace {

constexpr int kSeeds = 80;
constexpr int kEvents = 300;
constexpr int kNodes = 3;
constexpr int kMaxRoundsToDrain = 5000;

// Users, nodes and the server do whatever they may, in an order that the seed decides. The rig's store checks
// that final states are final.
class Chaos : public Rig {
 public:
  explicit Chaos(int seed) : random_(seed) {
    add_tenant(kAda, 3);
    add_tenant(kBob, 2);
    for (int number = 1; number <= kNodes; ++number) {
      Node node = node_with(number, 2);
      node.checkpoints = static_cast<Checkpoints>(number - 1);
      connect(node);
    }
  }

  // With `serving`, endpoints are used so often that their replicas live to be parked and resumed.
  void act(bool serving) {
    const int kind = serving && below(5) > 0 ? 25 + below(30) : below(100);
    if (kind < 2) {
      upset_a_gpu();
    } else if (kind < 15) {
      submit_any();
    } else if (kind < 25) {
      wish_any();
    } else if (kind < 40) {
      use_an_endpoint();
    } else if (kind < 80) {
      report_any();
    } else if (kind < 88) {
      wait(below(90) * 1s);
    } else if (kind < 98) {
      upset_a_node();
    } else {
      restart_server();
    }
  }

  // By what the nodes have been told, and not by control's own books.
  void check_no_overcommit() const {
    std::map<std::string, Bytes> used;
    for (const auto& [id, process] : processes) {
      for (const GpuGrant& grant : process.allocation.gpus) {
        used[grant.uuid] += process.status.exit ? Bytes{} : grant.memory;
        ASSERT_LE(used[grant.uuid], gibibytes(24));
      }
    }
  }

  void check_memory_is_not_overcommitted() const {
    for (const auto& [id, ledger] : state.cluster) {
      ASSERT_LE(ledger.memory_reserved(), ledger.node().memory);
    }
  }

  void check_no_partial_gang() const {
    for (const auto& [id, control] : state.jobs) {
      if (control.job.tally) {
        ASSERT_LE(control.elements_placed, control.job.spec->array->parallelism);
      }
      if (!control.run) {
        continue;
      }
      ASSERT_EQ(std::ssize(control.run->workers), control.job.spec->workers);
      const bool broken = std::ranges::any_of(control.run->workers, [](const Worker& worker) {
        return worker.exit && worker.exit->kind != ExitKind::Succeeded;
      });
      for (const Worker& worker : control.run->workers) {
        if (!worker.exit && state.connected(worker.node)) {
          ASSERT_TRUE(processes.contains(worker.id));
          ASSERT_TRUE(!broken || processes.at(worker.id).told_to_stop);
        }
      }
    }
  }

  // Once all goes well, every job ends and nothing is left.
  void drain() {
    for (const auto& [id, node] : std::map(store.nodes)) {
      connect(node);
    }
    for (const auto& [uuid, quarantine] : std::map(state.quarantines)) {
      happen([&](Step step) { release_gpu(step, {quarantine.node, uuid}); });
    }
    for (const auto& [name, id] : std::map(state.endpoint_names)) {
      EXPECT_TRUE(ask([&](Step step) { return delete_endpoint(step, kAda, name.second); }));
    }
    for (const auto& [id, stored] : std::map(store.jobs)) {
      std::ignore = tell(id, stored.array ? cancel : resume);
    }
    for (int round = 0; round < kMaxRoundsToDrain && !(state.jobs.empty() && processes.empty()); ++round) {
      if (processes.empty()) {
        wait(1min);
      } else {
        end(processes.begin()->first,
            processes.begin()->second.told_to_stop ? ExitKind::Stopped : ExitKind::Succeeded);
      }
    }
    EXPECT_TRUE(state.jobs.empty() && state.endpoints.empty() && state.nothing_runs() && state.gangs.empty());
    EXPECT_EQ(state.scheduler.standing(kAda, now).allocated, MilliGpu{});
  }

  int resumes = 0;

 private:
  int below(std::size_t count) { return static_cast<int>(random_() % count); }

  template <typename Map>
  auto any_key(const Map& map) {
    return std::next(map.begin(), below(map.size()))->first;
  }

  ResourceRequest any_request() {
    ResourceRequest request{.gpu = {.count = below(3)}};
    if (request.gpu.count == 1 && below(2) == 0) {
      request.gpu.fraction = MilliGpu{250} * (1 + below(3));
    }
    if (below(4) == 0) {
      request.memory = gibibytes(10) * (1 + below(3));
    }
    return request;
  }

  void submit_any() {
    const TenantId tenant = below(2) == 0 ? kAda : kBob;
    JobSpec spec = job_spec(fmt::format("job{}", below(5)), 0, 1 + below(3));
    spec.workload.resources = any_request();
    spec.scheduling.priority = 40 + 40 * below(3);
    spec.retries = below(3);
    if (below(4) == 0) {
      spec.time_limit = 2min;
    }
    if (below(5) == 0) {
      spec.array = {1 + below(6), 1 + below(3)};
    }
    std::vector<JobId> after;
    while (!store.jobs.empty() && below(4) == 0) {
      if (const JobId earlier = any_key(store.jobs); job(earlier).tenant == tenant) {
        after.push_back(earlier);
      }
    }
    submit(spec, tenant, after);
  }

  void wish_any() {
    if (!store.jobs.empty()) {
      std::ignore = tell(any_key(store.jobs), std::array{cancel, suspend, resume}.at(below(3)));
    }
  }

  void use_an_endpoint() {
    const std::string name = fmt::format("web{}", below(2));
    if (!state.id_of(kAda, name) || below(12) == 0) {
      EndpointSpec spec = endpoint_spec(name, 0, std::to_string(below(3)));
      spec.workload.resources = any_request();
      spec.scale = {.min_replicas = below(4) / 3,
                    .keep_warm = below(2) * 1min,
                    .park = spec.workload.resources.gpu.count < 2};
      deploy(spec);
      return;
    }
    std::vector<TargetLoad> targets;
    for (const RouteTarget& target : endpoint(name).route.value().targets) {
      const int in_flight = below(2);
      targets.push_back({target.replica, in_flight, now, 1, target.draining && in_flight == 0});
    }
    load(name, below(2) * below(4), targets);
  }

  void report_any() {
    if (processes.empty()) {
      return;
    }
    const ReplicaId id = any_key(processes);
    const Process& process = processes.at(id);
    if (process.status.exit) {
      return;
    }
    if (process.told_to_stop && below(5) > 0) {
      end(id, ExitKind::Stopped);
    } else if (process.ordered_turn > process.status.turn && below(8) == 0) {
      end(id, ExitKind::ParkFailed);
    } else if (process.ordered_turn > process.status.turn) {
      resumes += process.status.parked() ? 1 : 0;
      finish_turn(id, gibibytes(below(30)));
    } else if (!process.status.start && below(5) > 0) {
      ready(id);
    } else if (state.workers.contains(id) || below(4) == 0) {
      end(id, below(4) == 0 ? ExitKind::Crashed : ExitKind::Succeeded);
    }
  }

  void upset_a_gpu() {
    const Node& node = store.nodes.at(any_key(store.nodes));
    const GpuPlace gpu{node.id, node.gpus.at(below(2)).uuid};
    GpuReadings readings{{{.uuid = gpu.uuid, .compute_pct = below(2) * 100}}};
    for (const auto& [id, process] : processes) {
      readings.replicas.push_back({id, gibibytes(below(24))});
    }
    happen([&](Step step) {
      gpu_readings_reported(step, node.id, readings);
      below(3) == 0 ? quarantine_gpu(step, gpu, "broken") : release_gpu(step, gpu);
    });
  }

  void upset_a_node() {
    const Node node = store.nodes.at(any_key(store.nodes));
    const int kind = below(8);
    if (kind == 0) {
      reboot(node.id);
    } else if (kind == 1) {
      disconnect(node.id);
    } else if (kind == 2) {
      commands_arrive = false;
      submit_any();
      commands_arrive = true;
      restart_server();
    }
    for (const auto& [id, known] : std::map(store.nodes)) {
      if (kind > 1 && !state.connected(id)) {
        connect(known);
      }
    }
  }

  std::mt19937 random_;
};

TEST(Settle, NoOrderOfEventsOvercommitsSplitsAGangOrStrandsAJob) {
  int succeeded = 0;
  int evictions = 0;
  int resumes = 0;
  for (int seed = 1; seed <= kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Chaos chaos(seed);
    for (int event = 0; event < kEvents && !HasFailure(); ++event) {
      chaos.act(seed % 2 == 0);
      chaos.check_memory_is_not_overcommitted();
      chaos.check_no_overcommit();
      chaos.check_no_partial_gang();
    }
    chaos.drain();
    resumes += chaos.resumes;
    for (const auto& [id, job] : chaos.store.jobs) {
      succeeded += job.state == JobState::Succeeded ? 1 : 0;
      evictions += job.evictions;
    }
  }
  EXPECT_GT(succeeded, kSeeds);
  EXPECT_GT(evictions, kSeeds);
  EXPECT_GT(resumes, kSeeds / 4);
}

}  // namespace
}  // namespace stoker::control
