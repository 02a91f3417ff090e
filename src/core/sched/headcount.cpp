#include "core/sched/headcount.h"

#include <algorithm>

#include "core/sched/gpu_set.h"

namespace stoker::sched {
namespace {

MilliGpu usable_free(const Space& space, const Shape& shape) {
  MilliGpu free;
  for (std::size_t position = 0; position < space.kind.gpus.size(); ++position) {
    free += shape.portions[space.kind.gpus[position]].empty() ? MilliGpu{} : space.used.gpus[position].free;
  }
  return free;
}

}  // namespace

Gang::Gang(const Entry& entry, const Allowance& allowance)
    : follower(allowance.seeker(*entry.shape, entry.work.tenant)), followers(entry.followers()) {
  if (entry.home) {
    follower.positions = entry.home->gpus;
  }
  if (entry.leader) {
    leader = allowance.seeker(*entry.leader, entry.work.tenant);
  }
}

void Gang::keep_to(GpuKind kind) {
  for (GpuKind other = 0; other < follower.shape->portions.size(); ++other) {
    if (other != kind) {
      follower.barred.push_back(other);
    }
  }
}

std::vector<Claim> Gang::leader_claims(const Space& space) const {
  const Shape& shape = *leader->shape;
  std::vector<GpuClaim> open = open_portions(space, *leader);
  std::vector<Claim> claims;
  if (!space.has_cpu_and_memory(shape.cpu, shape.memory) || std::ssize(open) < shape.gpus) {
    return claims;
  }
  const auto add = [&](std::vector<GpuClaim> gpus) {
    claims.push_back(
        {.tenant = leader->tenant, .cpu = shape.cpu, .memory = shape.memory, .gpus = std::move(gpus)});
  };
  if (shape.gpus == 0) {
    add({});
    return claims;
  }
  add(best_connected(space, open, shape.gpus));
  std::ranges::sort(open, {}, [&](const GpuClaim& gpu) {
    return std::pair(space.portions_on(gpu.position, follower), gpu.position);
  });
  for (auto first = open.begin(); open.end() - first >= shape.gpus; ++first) {
    std::vector<GpuClaim> gpus(first, first + shape.gpus);
    std::ranges::sort(gpus, {}, &GpuClaim::position);
    add(std::move(gpus));
  }
  return claims;
}

Seats Gang::seats(const Space& space) const {
  Seats seats{space.slots(follower, followers)};
  if (!leader) {
    return seats;
  }
  for (const Claim& claim : leader_claims(space)) {
    Occupancy used = space.used;
    used.add(space.kind, claim);
    const int beside = Space{space.hardware, space.kind, used}.slots(follower, followers);
    seats.beside_leader = std::max(seats.beside_leader.value_or(0), beside);
  }
  return seats;
}

void Headcount::add(const Seats& seats, int nodes) {
  followers_ += std::int64_t{seats.followers} * nodes;
  if (seats.beside_leader) {
    const int displaced = seats.followers - *seats.beside_leader;
    displaced_by_leader_[displaced] += nodes;
    if (displaced_by_leader_[displaced] == 0) {
      displaced_by_leader_.erase(displaced);
    }
  }
}

bool Headcount::is_enough() const {
  if (!gang_.leader) {
    return followers_ >= gang_.followers;
  }
  return !displaced_by_leader_.empty() && followers_ - displaced_by_leader_.begin()->first >= gang_.followers;
}

std::string_view required_domain(const Site& site, const Whereabouts& where) {
  return where.topology.require ? std::string_view(*site.label(*where.topology.require)) : std::string_view();
}

Vacancy vacancy(const Cluster& cluster, const Entry& entry, Imagine imagine) {
  const Gang gang(entry, {});
  std::map<std::string_view, std::pair<Headcount, MilliGpu>> domains;
  Occupancy empty;
  for (NodeNumber node = 0; node < cluster.sites().size(); ++node) {
    const Site& site = cluster.site(node);
    if (!site.schedulable || !admits(site, entry.work.where)) {
      continue;
    }
    empty.clear(*site.kind);
    const Space space = cluster.space(node, imagine == Imagine::Empty ? empty : site.used);
    auto& [headcount, free] =
        domains.try_emplace(required_domain(site, entry.work.where), Headcount(gang), MilliGpu{})
            .first->second;
    headcount.add(gang.seats(space));
    free += usable_free(space, *entry.shape);
    if (imagine == Imagine::Empty && headcount.is_enough()) {
      return {.fits = true};
    }
  }
  std::optional<Vacancy> best;
  for (const auto& [name, domain] : domains) {
    const Vacancy here{domain.first.is_enough(), domain.first.followers(), std::string(name), domain.second};
    if (!best || std::tie(here.fits, here.workers, here.free_gpus) >
                     std::tie(best->fits, best->workers, best->free_gpus)) {
      best = here;
    }
  }
  return best.value_or(Vacancy{});
}

}  // namespace stoker::sched
