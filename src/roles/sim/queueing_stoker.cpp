#include "core/sched/scheduler.h"
#include "roles/sim/queueing.h"

namespace stoker::sim {
namespace {

// The trace has no CPU or memory, so neither may run out.
constexpr MilliCpu kCpuForEachGpu = kOneCpu * 12;
constexpr Bytes kMemoryForEachGpu = gibibytes(128);
constexpr Bytes kGpuMemory = gibibytes(80);

template <typename IdType>
IdType id_at(std::size_t position) {
  return IdType{static_cast<std::int64_t>(position) + 1};
}

std::size_t position_of(sched::WorkId id) {
  return static_cast<std::size_t>(id.value - 1);
}

Node make_node(int number, int gpus) {
  Node node{.id = NodeId{number},
            .name = fmt::format("node-{}", number),
            .cpu = kCpuForEachGpu * gpus,
            .memory = kMemoryForEachGpu * gpus};
  for (int index = 0; index < gpus; ++index) {
    node.gpus.push_back({.index = index,
                         .uuid = fmt::format("{}/{}", number, index),
                         .model = "GPU",
                         .memory = kGpuMemory,
                         .simulated = true});
  }
  return node;
}

class StokerQueueing final : public Queueing {
 public:
  explicit StokerQueueing(const ReplayCluster& cluster) {
    scheduler_.set_settings({.gpu_models = {}});
    for (std::size_t tenant = 0; tenant < cluster.tenants.size(); ++tenant) {
      scheduler_.set_tenant({.id = id_at<TenantId>(tenant),
                             .name = cluster.tenants[tenant],
                             .number = static_cast<int>(tenant),
                             .policy = {.quota = cluster.quota}});
    }
    for (int number = 1; number <= cluster.nodes; ++number) {
      scheduler_.set_node(make_node(number, cluster.gpus_per_node), true);
    }
  }

  void arrive(const JobRequest& request, Time now) override {
    scheduler_.submit({.id = id_at<sched::WorkId>(request.job),
                       .tenant = id_at<TenantId>(request.tenant),
                       .name = fmt::format("job-{}", request.job),
                       .request = {.gpu = {.count = request.gpus_each}},
                       .workers = request.workers,
                       .submitted = now,
                       .restarts = true});
  }

  void finish(std::size_t job) override { scheduler_.remove(id_at<sched::WorkId>(job)); }

  Decisions decide(Time now) override {
    const sched::Plan plan = scheduler_.decide(now);
    Decisions decisions{.review_at = plan.evictions.empty() ? plan.review_at : now};
    for (const sched::Start& start : plan.starts) {
      decisions.started.push_back(position_of(start.work));
    }
    for (const sched::Eviction& eviction : plan.evictions) {
      decisions.evicted.push_back(position_of(eviction.work));
      scheduler_.requeue(eviction.work);
    }
    return decisions;
  }

 private:
  sched::Scheduler scheduler_;
};

}  // namespace

std::unique_ptr<Queueing> make_stoker_queueing(const ReplayCluster& cluster) {
  return std::make_unique<StokerQueueing>(cluster);
}

}  // namespace stoker::sim
