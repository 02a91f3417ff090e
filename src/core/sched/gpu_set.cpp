#include "core/sched/gpu_set.h"

#include <algorithm>
#include <tuple>

namespace stoker::sched {
namespace {

// With more open GPUs than this, trying every set would take too long.
constexpr std::size_t kMostGpusSearchedInFull = 10;

int links_within(const NodeKind& kind, const std::vector<GpuClaim>& gpus) {
  int sum = 0;
  for (std::size_t a = 0; a < gpus.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      sum += kind.link(gpus[a].position, gpus[b].position);
    }
  }
  return sum;
}

// Higher is better.
auto merit(const Space& space, const std::vector<GpuClaim>& set) {
  const int sign = space.kind.strategy == PoolStrategy::Pack ? -1 : 1;
  MilliGpu free;
  int cut_off = 0;
  for (const GpuClaim& gpu : set) {
    free += space.used.gpus[gpu.position].free;
    cut_off += links_to_unused(space, gpu.position);
  }
  return std::tuple(links_within(space.kind, set), free * sign, -cut_off);
}

// Takes the best next GPU each time.
std::vector<GpuClaim> grow_from(const Space& space, std::vector<GpuClaim> rest, std::size_t first,
                                int count) {
  std::vector<GpuClaim> set;
  auto next = rest.begin() + static_cast<std::ptrdiff_t>(first);
  while (std::ssize(set) < count) {
    set.push_back(*next);
    rest.erase(next);
    next = std::ranges::max_element(rest, {}, [&](const GpuClaim& gpu) {
      int links = 0;
      for (const GpuClaim& member : set) {
        links += space.kind.link(gpu.position, member.position);
      }
      return std::pair(links, -space.used.gpus[gpu.position].free.value);
    });
  }
  std::ranges::sort(set, {}, &GpuClaim::position);
  return set;
}

}  // namespace

int slices_possible(const Gpu& gpu, SliceMask cut) {
  int compute = 0;
  for (const MigProfile& profile : gpu.mig_profiles) {
    for (const int start : profile.starts) {
      compute += (mask_of(profile, start) & cut) == 0 ? profile.compute_slices : 0;
    }
  }
  return compute;
}

int links_to_unused(const Space& space, std::size_t position) {
  int sum = 0;
  for (std::size_t other = 0; !space.kind.links.empty() && other < space.used.gpus.size(); ++other) {
    sum += space.used.gpus[other].hold == Hold::None ? space.kind.link(position, other) : 0;
  }
  return sum;
}

std::vector<GpuClaim> open_portions(const Space& space, const Seeker& seeker) {
  std::vector<GpuClaim> open;
  for (std::size_t position = 0; position < space.kind.gpus.size(); ++position) {
    const GpuKind kind = space.kind.gpus[position];
    const auto leaves = [&](const Portion& portion) {
      return slices_possible(space.hardware.gpu_kinds()[kind],
                             space.used.gpus[position].slices | portion.slices);
    };
    const Portion* best = nullptr;
    for (const Portion& portion : seeker.shape->portions[kind]) {
      if (space.takes(position, seeker.tenant, portion) &&
          (best == nullptr || leaves(portion) > leaves(*best))) {
        best = &portion;
      }
    }
    if (best != nullptr && has(seeker.positions, position) && std::ranges::count(seeker.barred, kind) == 0) {
      open.reserve(space.kind.gpus.size());
      open.push_back({position, *best});
    }
  }
  return open;
}

std::vector<GpuClaim> best_connected(const Space& space, const std::vector<GpuClaim>& open, int count) {
  std::vector<GpuClaim> best;
  decltype(merit(space, best)) best_merit;
  const auto consider = [&](const std::vector<GpuClaim>& set) {
    if (const auto its_merit = merit(space, set); best.empty() || its_merit > best_merit) {
      best = set;
      best_merit = its_merit;
    }
  };
  if (open.size() > kMostGpusSearchedInFull) {
    for (std::size_t first = 0; first < open.size(); ++first) {
      consider(grow_from(space, open, first, count));
    }
    return best;
  }
  std::vector<char> taken(open.size());
  std::fill_n(taken.begin(), count, 1);
  std::vector<GpuClaim> set;
  do {
    set.clear();
    for (std::size_t i = 0; i < open.size(); ++i) {
      if (taken[i] != 0) {
        set.push_back(open[i]);
      }
    }
    consider(set);
  } while (std::ranges::prev_permutation(taken).found);
  return best;
}

double link_shortfall(const Space& space, const std::vector<GpuClaim>& chosen) {
  if (chosen.size() < 2 || space.kind.links.empty()) {
    return 0;
  }
  std::vector<GpuClaim> all(space.kind.gpus.size());
  for (std::size_t position = 0; position < all.size(); ++position) {
    all[position].position = position;
  }
  const double ideal = links_within(space.kind, best_connected(space, all, static_cast<int>(chosen.size())));
  return std::clamp((ideal - links_within(space.kind, chosen)) / std::max(std::abs(ideal), 1.0), 0.0, 1.0);
}

std::vector<GpuClaim> roomiest(const Space& space, const Seeker& seeker, std::vector<GpuClaim> open,
                               int count) {
  std::ranges::sort(open, {}, [&](const GpuClaim& gpu) {
    return std::pair(-space.portions_on(gpu.position, seeker), gpu.position);
  });
  open.resize(static_cast<std::size_t>(count));
  std::ranges::sort(open, {}, &GpuClaim::position);
  return open;
}

}  // namespace stoker::sched
