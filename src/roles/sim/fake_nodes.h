#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/model/command.h"

namespace stoker::sim {

// Stands in for every agent. Starts and stops take no time, and a node that goes down loses what it ran.
class FakeNodes {
 public:
  struct Report {
    NodeId node;
    ReplicaStatus status;
  };

  // Without `exit` it runs until it is stopped. A node that is down ignores both.
  void start(NodeId node, ReplicaId replica, const std::optional<Exit>& exit, Time now);
  void stop(NodeId node, ReplicaId replica, Time now);

  void go_down(NodeId node);
  void come_up(NodeId node) { down_.erase(node); }
  std::vector<ReplicaStatus> running_on(NodeId node) const;

  // What has started, and then what has ended by `now`.
  std::vector<Report> take_reports(Time now);
  std::optional<Time> next_exit() const;

 private:
  using Turn = std::pair<Time, std::int64_t>;  // exits at one time come in the order in which they were set
  using Process = std::pair<NodeId, ReplicaId>;

  void set_exit(const Process& process, const Exit& exit);

  std::map<Process, std::optional<Turn>> running_;
  std::map<Turn, Report> exits_;
  std::vector<Report> starts_;
  std::set<NodeId> down_;
  std::int64_t turns_ = 0;
};

}  // namespace stoker::sim
