#pragma once

#include <map>
#include <set>
#include <tuple>

#include "core/sched/costs.h"

namespace stoker::sched {

// Finds the cheapest node without looking at each. Nodes of one kind and occupancy cost the same, so they are
// grouped; and each request keeps the groups in a heap, which takes in only those that are new since it last
// looked.
class NodeIndex {
 public:
  using Group = std::set<NodeNumber>;
  using Key = std::pair<const NodeKind*, Occupancy>;

  NodeIndex(Cluster& cluster, const Costs& costs) : cluster_(cluster), costs_(costs) {}

  void costs_changed() { rankings_.clear(); }

  // Among schedulable nodes. Of `where` it heeds only `pool` and `rdma`.
  std::optional<NodeNumber> cheapest(const Seeker& seeker, const Whereabouts& where);

  // The schedulable nodes, in groups of like ones.
  std::vector<const Group*> groups();

 private:
  using Serial = std::uint64_t;  // of a group; a key that returns gets a new one

  struct Members {
    Serial serial = 0;
    Group nodes;
  };
  using Groups = std::map<Key, Members>;

  struct Ranking {
    std::vector<std::pair<Score, Serial>> heap;  // some of these groups may be gone
    Serial seen = 0;
  };
  using Question =
      std::tuple<std::uint64_t, TenantId, std::vector<GpuKind>, std::optional<std::string>, bool>;

  void catch_up();
  void rank_new_groups(Ranking& ranking, const Seeker& seeker, const Whereabouts& where) const;

  Cluster& cluster_;
  const Costs& costs_;
  Groups groups_;
  std::map<Serial, const Group*> by_serial_;
  std::vector<std::optional<Groups::iterator>> group_of_;  // by node
  Serial serial_ = 0;
  std::map<Question, Ranking> rankings_;
};

}  // namespace stoker::sched
