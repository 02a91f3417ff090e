#include "roles/sim/packing.h"

#include <algorithm>
#include <cmath>

#include "platform/os/clock.h"
#include "protocol/csv.h"
#include "roles/sim/packer.h"
#include "roles/sim/random.h"

namespace stoker::sim {
namespace {

constexpr std::size_t kPodsBetweenProgress = 1000;

struct Arrival {
  const trace::Pod* pod = nullptr;
  std::optional<Spot> spot;
};

MilliGpu capacity_of(std::span<const trace::Node> nodes) {
  MilliGpu capacity;
  for (const trace::Node& node : nodes) {
    capacity += kWholeGpu * node.gpus;
  }
  return capacity;
}

Result<std::vector<Arrival>> draw_arrivals(const PackSetup& setup, Random& random) {
  std::vector<Arrival> arrivals;
  MilliGpu demand;
  for (const trace::Pod& pod : setup.pods) {
    arrivals.push_back({&pod});
    demand += pod.demand();
  }
  if (demand.value == 0) {
    return fail(ErrorCode::InvalidInput, "no pod wants a GPU; check the pod list's num_gpu");
  }
  random.shuffle(arrivals);
  for (const MilliGpu capacity = capacity_of(setup.nodes); setup.repeat && demand <= capacity;) {
    if (arrivals.size() >= kMaxArrivals) {
      return fail(ErrorCode::InvalidInput,
                  "it takes more than {} of these pods to fill the nodes; use fewer nodes", kMaxArrivals);
    }
    arrivals.push_back({&setup.pods[random.below(setup.pods.size())]});
    demand += arrivals.back().pod->demand();
  }
  return arrivals;
}

std::unique_ptr<Packer> make_packer(const PackSetup& setup, std::span<const trace::Node> nodes) {
  switch (setup.policy) {
    case PackPolicy::Stoker:
      return make_stoker_packer(nodes);
    case PackPolicy::Fgd:
      return make_fgd_packer(nodes, setup.pods);
    case PackPolicy::BestFit:
      return make_best_fit_packer(nodes);
  }
  std::unreachable();
}

// Gives the time that the decisions took.
Duration place_all(Packer& packer, std::span<Arrival> arrivals, const Progress& progress) {
  Duration deciding{};
  for (std::size_t done = 0; done < arrivals.size(); done += kPodsBetweenProgress) {
    progress(fmt::format("{} of {} pods", done, arrivals.size()));
    const Time began = now();
    for (Arrival& arrival : arrivals.subspan(done, std::min(kPodsBetweenProgress, arrivals.size() - done))) {
      arrival.spot = packer.place(*arrival.pod);
    }
    deciding += now() - began;
  }
  return deciding;
}

Result<> audit(std::span<const trace::Node> nodes, std::span<const Arrival> arrivals) {
  std::vector<Room> rooms(nodes.begin(), nodes.end());
  for (const Arrival& arrival : arrivals) {
    const trace::Pod& pod = *arrival.pod;
    if (arrival.spot) {
      if (!rooms[arrival.spot->node].take(pod, arrival.spot->gpus)) {
        return fail(ErrorCode::Internal, "the policy put {} on {}, where it does not fit; please report this",
                    pod.name, nodes[arrival.spot->node].name);
      }
      continue;
    }
    const auto room = std::ranges::find_if(rooms, [&](const Room& each) { return each.fits(pod); });
    if (room != rooms.end()) {
      return fail(ErrorCode::Internal, "the policy turned away {}, which fits on {}; please report this",
                  pod.name, room->node->name);
    }
  }
  return {};
}

PackRun measure(std::span<const trace::Node> nodes, std::span<const Arrival> arrivals) {
  const auto percent = [capacity = static_cast<double>(capacity_of(nodes).value)](MilliGpu amount) {
    return 100 * static_cast<double>(amount.value) / capacity;
  };
  PackRun run{.arrived = arrivals.size()};
  for (const trace::Node& node : nodes) {
    if (node.gpus > 0) {
      run.models[node.model].capacity += kWholeGpu * node.gpus;
    }
  }
  std::map<int, int> steps;
  MilliGpu arrived;
  MilliGpu allocated;
  for (const Arrival& arrival : arrivals) {
    const MilliGpu demand = arrival.pod->demand();
    arrived += demand;
    run.placed += arrival.spot ? 1 : 0;
    if (arrival.spot && demand.value > 0) {
      allocated += demand;
      run.models[nodes[arrival.spot->node].model].allocated += demand;
    }
    const int share = static_cast<int>(std::min(std::round(percent(arrived)), 1e6));
    run.curve[share] += percent(allocated);
    ++steps[share];
  }
  for (auto& [share, sum] : run.curve) {
    sum /= steps[share];
  }
  // On a few GPUs one pod may step over 100%.
  const auto full = run.curve.lower_bound(100);
  run.allocation_pct = full == run.curve.end() ? percent(allocated) : full->second;
  return run;
}

std::string to_csv(std::span<const trace::Node> nodes, std::span<const Arrival> arrivals) {
  std::string text = "name,node,gpus\n";
  for (const auto& [pod, spot] : arrivals) {
    text += csv::to_cell(pod->name);
    text += spot ? fmt::format(",{},{}\n", csv::to_cell(nodes[spot->node].name), fmt::join(spot->gpus, "|"))
                 : ",,\n";
  }
  return text;
}

}  // namespace

double PackResult::allocation_pct() const {
  double sum = 0;
  for (const PackRun& run : runs) {
    sum += run.allocation_pct;
  }
  return sum / static_cast<double>(runs.size());
}

double PackResult::placements_per_second() const {
  std::size_t decisions = 0;
  Duration deciding{};
  for (const PackRun& run : runs) {
    decisions += run.arrived;
    deciding += run.deciding;
  }
  return static_cast<double>(decisions) / std::chrono::duration<double>(std::max(deciding, 1us)).count();
}

Result<PackResult> run_packing(const PackSetup& setup, const Progress& progress) {
  if (capacity_of(setup.nodes).value == 0) {
    return fail(ErrorCode::InvalidInput, "no node has a GPU; check the node list's gpu column");
  }
  PackResult result;
  for (int seed = 1; seed <= setup.seeds; ++seed) {
    Random random(static_cast<std::uint64_t>(seed));
    std::vector<Arrival> arrivals = TRY(draw_arrivals(setup, random));
    // As in the published runs, so that ties do not favour the models that a list has first.
    std::vector<trace::Node> nodes = setup.nodes;
    random.shuffle(nodes);

    const Duration deciding = place_all(*make_packer(setup, nodes), arrivals, [&](std::string_view text) {
      progress(fmt::format("seed {} of {}: {}", seed, setup.seeds, text));
    });
    TRY(audit(nodes, arrivals));
    result.runs.push_back(measure(nodes, arrivals));
    result.runs.back().deciding = deciding;
    if (seed == 1) {
      result.placements = to_csv(nodes, arrivals);
    }
  }
  return result;
}

}  // namespace stoker::sim
