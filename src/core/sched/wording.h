#pragma once

#include <string>

#include "core/sched/cluster.h"

// Requests and nodes in words.
namespace stoker::sched {

// "1 GPU", "0.5 GPUs".
std::string gpus_text(MilliGpu gpus);

// "2 workers of 8 H100 GPUs each in one rack".
std::string describe_need(const Work& work);

// "8 simulated H100-80GB of 80 GiB".
std::string describe_gpus(const Node& node);

// Why this node could not hold such a worker even if it were empty, as "has no label rack". Empty if it
// could.
std::string why_never(const Cluster& cluster, const Site& site, const Shape& shape, const Whereabouts& where);

// What the node lacks for it now. Empty if nothing.
std::string why_not_now(const Cluster& cluster, NodeNumber node, const Seeker& seeker);

// Gathers nodes of one kind that have the same verdict, as "3 nodes with 8 L4 (a, b, c): all GPUs are taken".
class NodeVerdicts {
 public:
  void add(const Site& site, std::string verdict);
  std::vector<std::string> lines() const;  // the most common first, and only so many

 private:
  std::map<std::pair<std::string, std::string>, std::vector<std::string_view>> names_;
  std::map<const NodeKind*, std::string> gpus_;
};

}  // namespace stoker::sched
