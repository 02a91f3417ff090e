#include "core/sched/costs.h"

#include <algorithm>
#include <cmath>

#include "core/sched/gpu_set.h"

namespace stoker::sched {
namespace {

// Work that costs twice as much on one model as on another is as bad as stranding all of the GPU that it
// takes.
double price_cost(double times_the_cheapest) {
  return std::log2(times_the_cheapest);
}

// The worst links are as bad as stranding the GPUs that they join.
constexpr double kLinkWeight = 1;

// For each GPU, however little of it is taken. Both outweigh packing, and strain outweighs ten seconds of a
// start too.
constexpr double kStrained = 2500;
constexpr double kModeChange = 1500;

double state_cost(const NodeKind& kind, const GpuClaim& gpu) {
  const GpuMask in_wrong_mode = gpu.portion.hold == Hold::Slice ? kind.mig_off : kind.mig_on;
  return (has(kind.strained, gpu.position) ? kStrained : 0) +
         (has(in_wrong_mode, gpu.position) ? kModeChange : 0);
}

// Without the GPUs that have a cost of their own, as far as enough are left.
std::vector<GpuClaim> soundest(const NodeKind& kind, std::vector<GpuClaim> open, int count) {
  const auto cost = [&](const GpuClaim& gpu) { return state_cost(kind, gpu); };
  std::vector<double> costs(open.size());
  std::ranges::transform(open, costs.begin(), cost);
  std::ranges::sort(costs);
  std::erase_if(open, [&](const GpuClaim& gpu) { return cost(gpu) > costs[count - 1]; });
  return open;
}

double part(auto used, auto all) {
  return all.value == 0 ? 0 : static_cast<double>(used.value) / static_cast<double>(all.value);
}

double fullness(const Space& space, const Claim& claim) {
  const MilliGpu all = kWholeGpu * std::ssize(space.kind.gpus);
  double of_its_gpus = 0;
  for (const GpuClaim& gpu : claim.gpus) {
    of_its_gpus += 1 - part(space.used.gpus[gpu.position].free, kWholeGpu);
  }
  const double of_node =
      claim.gpus.empty() ? part(space.used.cpu, space.kind.cpu) : part(all - space.used.free_gpus(), all);
  return static_cast<double>(kWholeGpu.value) * (of_node + of_its_gpus);
}

std::vector<double> prices_of(const Cluster& cluster, const SchedulerSettings& settings) {
  std::vector<double> prices;  // for the same work; zero if the table lacks the model
  std::optional<double> cheapest;
  for (const Gpu& gpu : cluster.hardware().gpu_kinds()) {
    const auto row = find_model(settings.gpu_models, gpu.model);
    const double price = row == settings.gpu_models.end() ? 0 : row->second.price / row->second.speed;
    if (price > 0) {
      cheapest = std::min(cheapest.value_or(price), price);
    }
    prices.push_back(price);
  }
  for (double& price : prices) {
    price = price > 0 ? price_cost(price / *cheapest) : 0;
  }
  return prices;
}

}  // namespace

Score score_of(const Space& space, const Cost& cost) {
  // A node that spreads has its fullness in its cost, so there the emptier wins a tie.
  const int sign = space.kind.strategy == PoolStrategy::Pack ? 1 : -1;
  return {std::llround(cost.total() * 1000), space.used.free_gpus() * sign,
          (space.kind.cpu - space.used.cpu) * sign};
}

bool Costs::refresh(const Cluster& cluster, const SchedulerSettings& settings) {
  if (!stale_ && !packing_.has_news()) {
    return false;
  }
  stale_ = false;
  packing_.learn(cluster);
  price_ = prices_of(cluster, settings);
  return true;
}

Cost Costs::cost_of(const Space& space, const Claim& claim, double waste_before) const {
  Cost cost;
  if (space.kind.strategy == PoolStrategy::Spread) {
    cost.packing = fullness(space, claim);
  } else {
    after_ = space.used;
    after_.add(space.kind, claim);
    cost.packing = packing_.waste(space.kind, after_) - waste_before;
  }
  const double shortfall = link_shortfall(space, claim.gpus);
  for (const GpuClaim& gpu : claim.gpus) {
    const auto& [position, portion] = gpu;
    cost.state += state_cost(space.kind, gpu);
    const auto amount = static_cast<double>(portion.amount.value);
    cost.scarcity += amount * packing_.scarcity(space.kind.gpus[position]);
    cost.price += amount * price_[space.kind.gpus[position]];
    cost.links += amount * kLinkWeight * shortfall;
  }
  return cost;
}

std::optional<Offer> Costs::best_offer(const Space& space, const Seeker& seeker) const {
  const Shape& shape = *seeker.shape;
  if (!space.has_cpu_and_memory(shape.cpu, shape.memory)) {
    return std::nullopt;
  }
  const std::vector<GpuClaim> open = open_portions(space, seeker);
  if (std::ssize(open) < shape.gpus) {
    return std::nullopt;
  }
  const double waste_before = packing_.waste(space.kind, space.used);
  Claim claim{.tenant = seeker.tenant, .cpu = shape.cpu, .memory = shape.memory};
  if (shape.gpus != 1) {
    claim.gpus = shape.gpus == 0 ? std::vector<GpuClaim>()
                                 : best_connected(space, soundest(space.kind, open, shape.gpus), shape.gpus);
    const Cost cost = cost_of(space, claim, waste_before);
    return Offer{std::move(claim), cost};
  }

  const GpuClaim* best = nullptr;
  const GpuClaim* priced = nullptr;
  Cost cost;
  Cost best_cost;
  std::tuple<std::int64_t, MilliGpu, int> best_order;
  for (const GpuClaim& gpu : open) {
    const GpuOccupancy& used = space.used.gpus[gpu.position];
    const bool like_the_last = priced != nullptr && space.used.gpus[priced->position] == used &&
                               space.kind.gpus[priced->position] == space.kind.gpus[gpu.position] &&
                               state_cost(space.kind, *priced) == state_cost(space.kind, gpu);
    if (!like_the_last) {
      claim.gpus.assign(1, gpu);
      cost = cost_of(space, claim, waste_before);
      priced = &gpu;
    }
    const std::tuple order(std::llround(cost.total() * 1000), used.free,
                           links_to_unused(space, gpu.position));
    if (best == nullptr || order < best_order) {
      best = &gpu;
      best_cost = cost;
      best_order = order;
    }
  }
  claim.gpus.assign(1, *best);
  return Offer{std::move(claim), best_cost};
}

}  // namespace stoker::sched
