#include "roles/sim/expectations.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/unit_text.h"

namespace stoker::sim {
namespace {

using scenario::Expectation;

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

// Each of these gives what differs from the expectation, or nothing.
std::string worker_difference(const Expectation& expected, const WorkerOutcome& worker) {
  const auto is_its_node = [&](const std::string& pattern) { return matches(pattern, worker.node); };
  const auto are_its_gpus = [&](const std::vector<int>& gpus) {
    return std::ranges::is_permutation(gpus, worker.gpus);
  };
  if (!expected.nodes.empty() && std::ranges::none_of(expected.nodes, is_its_node)) {
    return fmt::format("is on {}", worker.node);
  }
  if (!expected.gpus.empty() && std::ranges::none_of(expected.gpus, are_its_gpus)) {
    return fmt::format("has the GPUs [{}]", fmt::join(worker.gpus, ", "));
  }
  if (!worker.slice) {
    return expected.slice || expected.slice_start ? "has no slice" : "";
  }
  const Slice& slice = *worker.slice;
  if (expected.slice.value_or(slice.profile) != slice.profile ||
      expected.slice_start.value_or(slice.start) != slice.start) {
    return fmt::format("has {} at {}", slice.profile, slice.start);
  }
  return "";
}

std::string run_difference(const Expectation& expected, const Stint& run) {
  if (expected.start.value_or(run.start) != run.start || expected.start_by.value_or(run.start) < run.start) {
    return run.start < 0s ? "was running from the start" : fmt::format("started at {}", to_text(run.start));
  }
  if (expected.end && expected.end != run.end) {
    return run.end ? fmt::format("ended at {}", to_text(*run.end)) : "has not ended";
  }
  if (expected.leader_node && !matches(*expected.leader_node, run.workers.front().node)) {
    return fmt::format("has its leader on {}", run.workers.front().node);
  }
  for (const WorkerOutcome& worker : run.workers) {
    if (std::string found = worker_difference(expected, worker); !found.empty()) {
      return found;
    }
  }
  return "";
}

bool needs_a_run(const Expectation& expected) {
  return expected.start || expected.start_by || expected.end || !expected.nodes.empty() ||
         expected.leader_node || !expected.gpus.empty() || expected.slice || expected.slice_start ||
         expected.node_count;
}

std::string difference(const Expectation& expected, const WorkOutcome& work) {
  if (expected.state.value_or(work.state) != work.state ||
      !work.reason.contains(expected.reason.value_or("")) || (work.runs.empty() && needs_a_run(expected))) {
    return fmt::format("is {}{}{}", work.state, work.reason.empty() ? "" : ": ", work.reason);
  }
  if (expected.runs && *expected.runs != std::ssize(work.runs)) {
    return fmt::format("has runs: {}", work.runs.size());
  }
  const auto evictions = std::ranges::count(work.runs, true, &Stint::evicted);
  if (expected.evictions && *expected.evictions != evictions) {
    return fmt::format("has evictions: {}", evictions);
  }
  return work.runs.empty() ? "" : run_difference(expected, work.runs.back());
}

std::string fault_of(const Expectation& expected, const Outcome& outcome) {
  int named = 0;
  int met = 0;
  std::string example;
  std::set<std::string> nodes;
  for (const auto* list : {&outcome.jobs, &outcome.endpoints}) {
    for (const WorkOutcome& work : *list) {
      if (!matches(expected.name, work.name)) {
        continue;
      }
      ++named;
      if (const std::string found = difference(expected, work); !found.empty()) {
        example = example.empty() ? fmt::format("; {} {}", work.name, found) : example;
        continue;
      }
      ++met;
      for (std::size_t rank = 0; !work.runs.empty() && rank < work.runs.back().workers.size(); ++rank) {
        nodes.insert(work.runs.back().workers[rank].node);
      }
    }
  }
  if (named == 0) {
    return fmt::format("nothing is named {}", expected.name);
  }
  if (met != expected.count.value_or(named)) {
    return fmt::format("it holds for {}, not {}{}", met, expected.count.value_or(named), example);
  }
  if (expected.node_count && *expected.node_count != std::ssize(nodes)) {
    return fmt::format("the nodes are {}", fmt::join(nodes, ", "));
  }
  return "";
}

}  // namespace

std::vector<std::string> unmet(std::span<const Expectation> expectations, const Outcome& outcome) {
  std::vector<std::string> lines;
  for (const Expectation& expected : expectations) {
    if (const std::string fault = fault_of(expected, outcome); !fault.empty()) {
      lines.push_back(fmt::format("{}: {}", expected.place, fault));
    }
  }
  return lines;
}

}  // namespace stoker::sim
