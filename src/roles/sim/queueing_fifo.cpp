#include <algorithm>
#include <limits>
#include <list>
#include <map>
#include <set>

#include "roles/sim/queueing.h"

namespace stoker::sim {
namespace {

using FreeGpus = std::vector<int>;  // of each node
using Nodes = std::vector<std::size_t>;

// The fullest nodes that have room and that `is_allowed` accepts, or none.
template <typename Predicate>
Nodes best_fit(const FreeGpus& free, const JobRequest& request, Predicate is_allowed) {
  Nodes nodes;
  for (std::size_t node = 0; node < free.size(); ++node) {
    if (free[node] >= request.gpus_each && is_allowed(node)) {
      nodes.push_back(node);
    }
  }
  if (std::ssize(nodes) < request.workers) {
    return {};
  }
  std::ranges::partial_sort(nodes, nodes.begin() + request.workers, {},
                            [&](std::size_t node) { return std::pair(free[node], node); });
  nodes.resize(static_cast<std::size_t>(request.workers));
  return nodes;
}

Nodes best_fit(const FreeGpus& free, const JobRequest& request) {
  return best_fit(free, request, [](std::size_t) { return true; });
}

class Fifo final : public Queueing {
 public:
  // Without durations it does not backfill.
  Fifo(const ReplayCluster& cluster, std::vector<Duration> durations)
      : free_(static_cast<std::size_t>(cluster.nodes), cluster.gpus_per_node),
        durations_(std::move(durations)) {}

  void arrive(const JobRequest& request, Time) override { waiting_.push_back(request); }

  void finish(std::size_t job) override {
    const Running& running = running_.at(job);
    for (const std::size_t node : running.nodes) {
      free_[node] += running.gpus_each;
    }
    ends_.erase({running.end, job});
    running_.erase(job);
  }

  Decisions decide(Time now) override {
    Decisions decisions;
    while (!waiting_.empty() && start(waiting_.front(), best_fit(free_, waiting_.front()), now, decisions)) {
      waiting_.pop_front();
    }
    if (!durations_.empty() && waiting_.size() > 1 && std::ranges::max(free_) > 0) {
      backfill(now, decisions);
    }
    return decisions;
  }

 private:
  struct Running {
    Nodes nodes;
    int gpus_each = 0;
    Time end;
  };

  // When the oldest job can start, and what will be free beside it then.
  struct Reservation {
    Time due;
    FreeGpus spare;
  };

  bool start(const JobRequest& request, const Nodes& nodes, Time now, Decisions& decisions) {
    if (nodes.empty()) {
      return false;
    }
    for (const std::size_t node : nodes) {
      free_[node] -= request.gpus_each;
    }
    const Time end = durations_.empty() ? Time::max() : now + durations_[request.job];
    running_[request.job] = {nodes, request.gpus_each, end};
    ends_.emplace(end, request.job);
    decisions.started.push_back(request.job);
    return true;
  }

  Reservation reserve(const JobRequest& oldest) const {
    Reservation reservation{.spare = free_};
    auto suitable = std::ranges::count_if(free_, [&](int free) { return free >= oldest.gpus_each; });
    for (auto next = ends_.begin(); suitable < oldest.workers; ++next) {
      const Running& running = running_.at(next->second);
      reservation.due = running.end;
      for (const std::size_t node : running.nodes) {
        int& spare = reservation.spare[node];
        suitable += spare < oldest.gpus_each && spare + running.gpus_each >= oldest.gpus_each ? 1 : 0;
        spare += running.gpus_each;
      }
    }
    for (const std::size_t node : best_fit(reservation.spare, oldest)) {
      reservation.spare[node] -= oldest.gpus_each;
    }
    return reservation;
  }

  void backfill(Time now, Decisions& decisions) {
    Reservation reservation = reserve(waiting_.front());
    // Once a size has failed, so will larger ones. A job that ends in time has more nodes to choose from.
    int failed_short = std::numeric_limits<int>::max();
    int failed_long = failed_short;
    for (auto next = std::next(waiting_.begin()); next != waiting_.end() && failed_short > 1;) {
      const auto request = next++;
      const bool is_short = now + durations_[request->job] <= reservation.due;
      int& failed = is_short ? failed_short : failed_long;
      if (request->gpus() >= failed) {
        continue;
      }
      const Nodes nodes = best_fit(free_, *request, [&](std::size_t node) {
        return is_short || reservation.spare[node] >= request->gpus_each;
      });
      if (!start(*request, nodes, now, decisions)) {
        failed = request->gpus();
        continue;
      }
      for (const std::size_t node : nodes) {
        reservation.spare[node] -= is_short ? 0 : request->gpus_each;
      }
      waiting_.erase(request);
    }
  }

  FreeGpus free_;
  std::vector<Duration> durations_;
  std::list<JobRequest> waiting_;
  std::map<std::size_t, Running> running_;
  std::set<std::pair<Time, std::size_t>> ends_;
};

}  // namespace

std::unique_ptr<Queueing> make_fifo(const ReplayCluster& cluster) {
  return std::make_unique<Fifo>(cluster, std::vector<Duration>());
}

std::unique_ptr<Queueing> make_backfill(const ReplayCluster& cluster, std::vector<Duration> durations) {
  return std::make_unique<Fifo>(cluster, std::move(durations));
}

}  // namespace stoker::sim
