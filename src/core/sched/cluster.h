#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "core/sched/run.h"

namespace stoker::sched {

struct Occupant {
  Run* run = nullptr;
  std::size_t rank = 0;

  const Claim& claim() const { return run->layout.claims[rank]; }
};

struct Site {
  Node node;
  const NodeKind* kind = nullptr;
  bool schedulable = false;
  GpuMarks marks;
  std::vector<Occupant> occupants;
  Occupancy used;

  const std::string* label(const std::string& key) const;
};

// Whether it has what `where` insists on.
bool admits(const Site& site, const Whereabouts& where);

// The nodes and what is on them. A trial detaches and attaches runs here, and undoes that when it is over.
class Cluster {
 public:
  const Hardware& hardware() const { return hardware_; }
  const std::deque<Site>& sites() const { return sites_; }
  const Site& site(NodeNumber node) const { return sites_[node]; }
  std::optional<NodeNumber> find(NodeId node) const;
  Space space(NodeNumber node) const { return space(node, sites_[node].used); }
  Space space(NodeNumber node, const Occupancy& used) const { return {hardware_, *sites_[node].kind, used}; }

  // Of the schedulable nodes.
  const Tally& capacity() const { return capacity_; }
  const Tally& free() const { return free_; }

  // How many nodes there are of each kind, schedulable or not.
  const std::map<const NodeKind*, int>& kinds() const { return kinds_; }

  // Nothing may be attached to a node that changes.
  void set_node(const Node& node, bool schedulable, const Pool& pool, const GpuMarks& marks);
  void set_strained(NodeNumber node, std::vector<std::string> gpus);  // which moves nothing

  void attach(Run& run);
  void detach(const Run& run);

  // The nodes that have changed since the last call.
  std::vector<NodeNumber> take_changes();

  Tally tally(const Claim& claim) const;
  Claim claim_of(TenantId tenant, const Placement& placement) const;
  Placement placement_of(const Claim& claim, const ResourceRequest& request) const;

 private:
  void count(const Site& site, int sign);
  void set_kind(Site& site, const NodeKind& kind);
  void mark_changed(NodeNumber node);

  Hardware hardware_;
  std::deque<Site> sites_;
  std::unordered_map<NodeId, NodeNumber> numbers_;
  std::map<const NodeKind*, int> kinds_;
  Tally capacity_;
  Tally free_;
  std::vector<NodeNumber> changes_;
  std::vector<bool> changed_;
};

}  // namespace stoker::sched
