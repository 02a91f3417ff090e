#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/sched/occupancy.h"
#include "core/sched/plan.h"

namespace stoker::sched {

// GPUs by kind.
class Tally {
 public:
  MilliGpu of(GpuKind kind) const { return kind < by_kind_.size() ? by_kind_[kind] : MilliGpu{}; }
  MilliGpu total() const { return total_; }
  std::size_t kinds() const { return by_kind_.size(); }

  void add(GpuKind kind, MilliGpu amount) {
    by_kind_.resize(std::max(by_kind_.size(), kind + 1));
    by_kind_[kind] += amount;
    total_ += amount;
  }
  void add(const Tally& other, int sign) {
    for (GpuKind kind = 0; kind < other.kinds(); ++kind) {
      add(kind, other.of(kind) * sign);
    }
  }

 private:
  std::vector<MilliGpu> by_kind_;
  MilliGpu total_;
};

// The parts of a placement's cost, in thousandths of a GPU. Lower is better.
struct Cost {
  double packing = 0;   // the GPU that it strands; or in a pool that spreads, how full the node is
  double scarcity = 0;  // of a model that other work insists on
  double price = 0;     // against speed
  double links = 0;     // between its GPUs, short of the best that the node has
  double state = 0;     // of its GPUs: they are strained, or must change their MIG mode
  double start = 0;     // negative: its data is there
  double near = 0;      // negative: it is beside what it named

  double total() const { return packing + scarcity + price + links + state + start + near; }
};

struct Entry;

// Claims for all the workers of one work, and why these.
struct Layout {
  std::vector<Claim> claims;  // by rank
  Cost cost;                  // of the first
  std::string domain;         // that holds a whole gang, such as "rack b"
  Entry* resumes = nullptr;   // until it starts: the parked work whose memory adds to its claim
};

enum class RunState : std::uint8_t {
  Held,  // it starts once the work that is leaving its room has gone
  Running,
  Leaving,
};

// Work that has room.
struct Run {
  Entry* entry = nullptr;
  std::uint64_t serial = 0;
  RunState state = RunState::Held;
  Layout layout;
  std::vector<Placement> placements;  // once started; a worker that is gone has no node
  Tally gpus;
  Time started;
  std::uint64_t round = 0;  // that placed it; none if it was adopted
  std::optional<Time> idle_since;
  std::vector<std::uint64_t> passed;  // the serials of the lines on whose reservations it runs
  bool awaited = false;               // others kept off its room, or were evicted from it, while it waited
  int made_way = 0;                   // how many runs were stopped for it
  bool resumed = false;

  bool is_gone(std::size_t rank) const { return !placements.empty() && !placements[rank].node; }
};

// Ordered by serial and not by address, so that a simulation replays.
struct BySerial {
  using is_transparent = void;
  bool operator()(const auto* a, const auto* b) const { return a->serial < b->serial; }
};
using Runs = std::set<Run*, BySerial>;

// How often a work has had others evicted.
struct Demands {
  int count = 0;
  Time last;
  std::uint64_t turn = 0;  // the books' turn of events at that time
};

struct Line;

// Where alone parked work can resume.
struct Home {
  const Entry* parked = nullptr;
  NodeNumber node = 0;
  GpuMask gpus = 0;
};

// All that the scheduler knows of one work. Work that is being moved has both a run and a hold.
struct Entry {
  Work work;
  std::uint64_t serial = 0;
  ShapePtr shape;
  ShapePtr leader;           // none if it is like the others
  MilliGpu amount;           // of all its workers, at least
  bool spans_nodes = false;  // it has more GPUs than any one node
  int evictions = 0;
  Demands demands;
  Line* line = nullptr;  // while it waits with no hold
  std::unique_ptr<Run> hold;
  std::unique_ptr<Run> run;

  bool parked = false;
  std::vector<std::string> return_to;  // the GPUs on which it could resume, the best first
  Entry* resumed_by = nullptr;         // which has room to resume it in
  std::optional<Home> home;            // only while a Homecoming searches

  const Shape& shape_of(std::size_t rank) const { return rank == 0 && leader ? *leader : *shape; }
  int followers() const { return leader ? work.workers - 1 : work.workers; }
};

}  // namespace stoker::sched
