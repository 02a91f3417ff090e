#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "protocol/trace.h"
#include "roles/sim/progress.h"

// The packing experiment of Weng et al., USENIX ATC 2023. docs/simulator.md has its rules.
namespace stoker::sim {

constexpr std::size_t kMaxArrivals = 5'000'000;

enum class PackPolicy : std::uint8_t { Stoker, Fgd, BestFit };

struct PackSetup {
  std::vector<trace::Node> nodes;
  std::vector<trace::Pod> pods;
  PackPolicy policy = PackPolicy::Stoker;
  int seeds = 10;
  bool repeat = true;  // draw pods again until demand passes the capacity
};

struct ModelUse {
  MilliGpu capacity;
  MilliGpu allocated;
};

struct PackRun {
  double allocation_pct = 0;               // at 100% arrived; at the end, if demand never gets there
  std::map<int, double> curve;             // allocation by the arrived share, both in per cent
  std::map<std::string, ModelUse> models;  // at the end
  std::size_t arrived = 0;
  std::size_t placed = 0;
  Duration deciding{};
};

struct PackResult {
  std::vector<PackRun> runs;  // one for each seed
  std::string placements;     // the first seed's, as CSV

  double allocation_pct() const;
  double placements_per_second() const;  // a pod that fits nowhere took a decision too
};

// It keeps books of its own, and fails if a policy overcommits a node or turns away a pod that fits.
Result<PackResult> run_packing(const PackSetup& setup, const Progress& progress);

}  // namespace stoker::sim
