#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/units.h"

// Public traces of GPU clusters. docs/simulator.md has their columns and where to get them.
namespace stoker::trace {

constexpr std::size_t kMaxNodes = 100'000;

struct Node {
  std::string name;
  MilliCpu cpu;
  Bytes memory;
  int gpus = 0;
  std::string model;  // in lower case

  bool operator==(const Node&) const = default;
};

struct Pod {
  std::string name;
  MilliCpu cpu;
  Bytes memory;
  int gpus = 0;
  MilliGpu each;                    // of each of its GPUs; less than a whole one only if it has one
  std::vector<std::string> models;  // sorted and in lower case; any, if empty

  MilliGpu demand() const { return each * gpus; }
  bool operator==(const Pod&) const = default;
};

struct Job {
  Duration submitted{};
  Duration duration{};
  int gpus = 0;

  bool operator==(const Job&) const = default;
};

// Alibaba's cluster-trace-gpu-v2023.
Result<std::vector<Node>> read_nodes(std::string_view bytes, std::string_view file);
Result<std::vector<Pod>> read_pods(std::string_view bytes, std::string_view file);

// Microsoft's ITP traces.
Result<std::vector<Job>> read_jobs(std::string_view bytes, std::string_view file);

}  // namespace stoker::trace
