#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace stoker {

constexpr int kEndpointPriority = 100;
constexpr int kJobPriority = 50;

// Node labels, such as rack, whose value all of a gang's nodes should share.
struct Topology {
  std::optional<std::string> require;
  std::optional<std::string> prefer;

  auto operator<=>(const Topology&) const = default;
};

// Where work may run, and where it would like to.
struct Whereabouts {
  std::optional<std::string> pool;
  std::map<std::string, std::string> node_labels;
  std::vector<std::string> near;  // names of its tenant's endpoints and jobs, or node labels as KEY=VALUE
  Topology topology;              // for jobs
  bool rdma = false;              // for jobs

  auto operator<=>(const Whereabouts&) const = default;
};

// In a spec file these fields are all at the top level.
struct SchedulingPolicy {
  int priority = kEndpointPriority;  // higher goes first, within a tenant
  bool preemptible = true;           // an endpoint's min_replicas never are
  Whereabouts where;

  bool operator==(const SchedulingPolicy&) const = default;
};

}  // namespace stoker
