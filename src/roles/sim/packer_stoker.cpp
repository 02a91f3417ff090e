#include <algorithm>

#include "core/sched/scheduler.h"
#include "roles/sim/packer.h"

namespace stoker::sim {
namespace {

constexpr TenantId kTenant{1};
constexpr Bytes kGpuMemory = mebibytes(16'000);  // the list has none, and thousandths of this are exact

// To the scheduler a hyphen parts a family from its size, but a list's models are exact.
std::string exact_model(std::string model) {
  std::ranges::replace(model, '-', '_');
  return model;
}

Node to_node(const trace::Node& listed, std::size_t position) {
  Node node{.id = NodeId{static_cast<std::int64_t>(position) + 1},
            .name = listed.name,
            .cpu = listed.cpu,
            .memory = listed.memory};
  for (int index = 0; index < listed.gpus; ++index) {
    node.gpus.push_back({.index = index,
                         .uuid = fmt::format("{}/{}", position, index),
                         .model = exact_model(listed.model),
                         .memory = kGpuMemory,
                         .simulated = true});
  }
  return node;
}

ResourceRequest to_request(const trace::Pod& pod) {
  ResourceRequest request{.cpu = pod.cpu, .memory = pod.memory, .gpu = {.count = pod.gpus}};
  if (pod.gpus > 0 && pod.each < kWholeGpu) {
    request.gpu.fraction = pod.each;
  }
  for (const std::string& model : pod.models) {
    request.gpu.models.push_back(exact_model(model));
  }
  return request;
}

class StokerPacker final : public Packer {
 public:
  explicit StokerPacker(std::span<const trace::Node> nodes) {
    scheduler_.set_settings({.gpu_models = {}});
    scheduler_.set_tenant({.id = kTenant, .name = std::string(kDefaultTenant)});
    for (std::size_t position = 0; position < nodes.size(); ++position) {
      scheduler_.set_node(to_node(nodes[position], position), true);
    }
  }

  std::optional<Spot> place(const trace::Pod& pod) override {
    const sched::WorkId id{++arrived_};
    const Time now{1s * arrived_};
    scheduler_.submit({.id = id,
                       .tenant = kTenant,
                       .name = pod.name,
                       .request = to_request(pod),
                       .rank = {.preemptible = false},
                       .submitted = now});
    sched::Plan plan = scheduler_.decide(now);
    while (plan.starts.empty() && plan.review_at && *plan.review_at <= now) {
      plan = scheduler_.decide(now);
    }
    CHECK(plan.evictions.empty());
    if (plan.starts.empty()) {
      scheduler_.remove(id);
      return std::nullopt;
    }
    const sched::Placement& placement = plan.starts.front().workers.front();
    Spot spot{static_cast<std::size_t>(placement.node.value - 1)};
    for (const GpuGrant& grant : placement.allocation.gpus) {
      spot.gpus.push_back(grant.index);
    }
    return spot;
  }

 private:
  sched::Scheduler scheduler_;
  std::int64_t arrived_ = 0;
};

}  // namespace

std::unique_ptr<Packer> make_stoker_packer(std::span<const trace::Node> nodes) {
  return std::make_unique<StokerPacker>(nodes);
}

}  // namespace stoker::sim
