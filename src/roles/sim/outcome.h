#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/gpu.h"

// What became of a scenario's work. Times count from its start, so what ran before has a negative one.
namespace stoker::sim {

struct WorkerOutcome {
  std::string node;
  std::vector<int> gpus;
  std::optional<Slice> slice;
};

// Of an endpoint, one replica.
struct Stint {
  Duration start{};
  std::optional<Duration> end;
  bool evicted = false;
  std::string reason;  // why it ended, unless it succeeded
  std::vector<WorkerOutcome> workers;
  MilliGpu gpus;  // as they count against a quota
};

struct WorkOutcome {
  std::string name;
  std::string tenant;
  std::string state = "waiting";
  std::string reason;
  Duration submitted{};
  bool is_array = false;  // its elements have the runs
  std::vector<Stint> runs;
};

struct Outcome {
  Duration end{};
  std::vector<WorkOutcome> jobs;  // in the file's order, with an array's elements after it
  std::vector<WorkOutcome> endpoints;
};

}  // namespace stoker::sim
