#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "core/control/state.h"
#include "roles/sim/opening.h"
#include "roles/sim/outcome.h"

namespace stoker::sim {

// Takes the store's place: it keeps what the control plane records, as a scenario's outcome.
class Journal {
 public:
  struct Submitted {
    std::size_t entry = 0;  // its position in the scenario
    int element = -1;
    JobState state = JobState::Waiting;
    int failures = 0;
  };

  Journal(const scenario::Scenario& scenario, const Opening& opening);

  // One or the other comes before a job's first record.
  void accept(std::size_t entry, JobId id);
  void refuse(std::size_t entry, std::string reason);

  // Returns whether it was about a job or a replica.
  bool keep(const Record& record, Time now);

  const Submitted& job(JobId id) const { return submitted_.at(id); }
  std::size_t runs() const { return runs_; }

  Outcome finish(const control::State& state, Time end);

 private:
  void keep_job(const Job& job);
  void keep_run(const Run& run);
  void keep_replica(const Replica& replica, Time now);
  void add_worker(Stint& stint, NodeId node, const Allocation& allocation) const;

  std::unordered_map<NodeId, const Node*> nodes_;
  std::map<std::pair<std::size_t, int>, WorkOutcome> jobs_;  // by entry and element
  std::unordered_map<JobId, Submitted> submitted_;
  std::map<EndpointId, WorkOutcome> endpoints_;
  std::unordered_map<ReplicaId, std::size_t> replicas_;  // positions among their endpoints' runs
  std::size_t runs_ = 0;
};

}  // namespace stoker::sim
