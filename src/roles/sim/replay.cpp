#include "roles/sim/replay.h"

#include <algorithm>
#include <set>

#include "platform/os/clock.h"
#include "roles/sim/replay_books.h"

namespace stoker::sim {
namespace {

constexpr std::size_t kStepsBetweenProgress = 256;
constexpr std::size_t kMaxStepsForEachJob = 1000;
constexpr Duration kMaxTotalDuration = 24h * 365 * 100'000;  // so that no end overflows the clock

std::unique_ptr<Queueing> make_queueing(const ReplaySetup& setup, ReplayPolicy policy) {
  if (policy != ReplayPolicy::Backfill) {
    return policy == ReplayPolicy::Stoker ? make_stoker_queueing(setup.cluster) : make_fifo(setup.cluster);
  }
  std::vector<Duration> durations;
  durations.reserve(setup.jobs.size());
  for (const ReplayJob& job : setup.jobs) {
    durations.push_back(job.duration);
  }
  return make_backfill(setup.cluster, std::move(durations));
}

class Replay {
 public:
  Replay(const ReplaySetup& setup, ReplayPolicy policy)
      : jobs_(setup.jobs), queueing_(make_queueing(setup, policy)), books_(setup) {}

  Result<ReplayResult> run(const Progress& progress) {
    for (std::size_t steps = 0; finished_ < jobs_.size(); ++steps) {
      const Time next = next_event();
      if (next == Time::max() || steps > kMaxStepsForEachJob * jobs_.size()) {
        return fail(ErrorCode::Internal, "the policy never finishes {} of the jobs; please report this",
                    jobs_.size() - finished_);
      }
      if (steps % kStepsBetweenProgress == 0) {
        progress(fmt::format("{} of {} jobs have ended", finished_, jobs_.size()));
      }
      tell_events(next);
      decide(next);
    }
    return books_.result();
  }

 private:
  Time next_event() const {
    return std::min({review_at_, ends_.empty() ? Time::max() : ends_.begin()->first,
                     arrived_ < jobs_.size() ? jobs_[arrived_].submitted : Time::max()});
  }

  void tell_events(Time at) {
    books_.advance(at);
    for (; !ends_.empty() && ends_.begin()->first == at; ends_.erase(ends_.begin())) {
      queueing_->finish(ends_.begin()->second);
      books_.finish(ends_.begin()->second);
      ++finished_;
    }
    for (; arrived_ < jobs_.size() && jobs_[arrived_].submitted == at; ++arrived_) {
      queueing_->arrive(jobs_[arrived_].request, at);
      books_.arrive(arrived_);
    }
  }

  void decide(Time at) {
    const Decisions decisions = queueing_->decide(at);
    for (const std::size_t job : decisions.started) {
      books_.start(job);
      ends_.emplace(at + jobs_[job].duration, job);
    }
    for (const std::size_t job : decisions.evicted) {
      ends_.erase({books_.started(job) + jobs_[job].duration, job});
      books_.evict(job);
    }
    review_at_ = std::max(at, decisions.review_at.value_or(Time::max()));
  }

  const std::vector<ReplayJob>& jobs_;
  std::unique_ptr<Queueing> queueing_;
  ReplayBooks books_;
  std::set<std::pair<Time, std::size_t>> ends_;
  Time review_at_ = Time::max();
  std::size_t arrived_ = 0;
  std::size_t finished_ = 0;
};

}  // namespace

Result<ReplaySetup> make_replay(ReplayCluster cluster, const std::vector<std::vector<trace::Job>>& traces) {
  ReplaySetup setup{std::move(cluster)};
  const int node_size = setup.cluster.gpus_per_node;
  Duration total{};
  for (std::size_t tenant = 0; tenant < traces.size(); ++tenant) {
    for (const trace::Job& job : traces[tenant]) {
      const JobRequest request{setup.jobs.size(), tenant, (job.gpus + node_size - 1) / node_size,
                               std::min(job.gpus, node_size)};
      if (request.workers > setup.cluster.nodes) {
        ++setup.too_large;
        continue;
      }
      total += job.duration;
      if (total > kMaxTotalDuration) {
        return fail(ErrorCode::InvalidInput,
                    "the jobs last over 100,000 years in all; give durations in seconds");
      }
      setup.jobs.push_back({request, Time(job.submitted), job.duration});
    }
  }
  if (setup.jobs.empty()) {
    return fail(ErrorCode::InvalidInput, "every job needs more than the cluster's {} GPUs; raise --nodes",
                setup.cluster.gpus());
  }
  std::ranges::sort(setup.jobs, {},
                    [](const ReplayJob& job) { return std::pair(job.submitted, job.request.job); });
  for (std::size_t job = 0; job < setup.jobs.size(); ++job) {
    setup.jobs[job].request.job = job;
  }
  return setup;
}

Result<ReplayResult> run_replay(const ReplaySetup& setup, ReplayPolicy policy, const Progress& progress) {
  const Time began = now();
  ReplayResult result = TRY(Replay(setup, policy).run(progress));
  result.policy = policy;
  result.took = now() - began;
  return result;
}

}  // namespace stoker::sim
