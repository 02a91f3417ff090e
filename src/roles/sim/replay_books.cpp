#include "roles/sim/replay_books.h"

#include <algorithm>
#include <numeric>

namespace stoker::sim {
namespace {

constexpr std::int64_t kSamples = 400;

double seconds_of(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// By nearest rank.
double percentile(const std::vector<double>& sorted, std::size_t percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

double jain_index(const std::vector<TenantOutcome>& tenants) {
  double sum = 0;
  double squares = 0;
  for (const TenantOutcome& tenant : tenants) {
    sum += tenant.fair_share_pct;
    squares += tenant.fair_share_pct * tenant.fair_share_pct;
  }
  return squares > 0 ? sum * sum / (squares * static_cast<double>(tenants.size())) : 1;
}

// Jobs that all arrive at once are measured for as long as the longest runs.
Time end_of_window(const std::vector<ReplayJob>& jobs) {
  const Time last = jobs.back().submitted;
  const Duration longest = std::ranges::max(jobs, {}, &ReplayJob::duration).duration;
  return last > jobs.front().submitted ? last : last + std::max(longest, 1us);
}

}  // namespace

ReplayBooks::ReplayBooks(const ReplaySetup& setup)
    : setup_(setup),
      first_(setup.jobs.front().submitted),
      last_(end_of_window(setup.jobs)),
      now_(first_),
      jobs_(setup.jobs.size()),
      tenants_(setup.cluster.tenants.size()) {}

void ReplayBooks::advance(Time to) {
  allocated_s_ += running_ * seconds_of(std::min(to, last_) - std::min(now_, last_));
  credit_fair_shares(seconds_of(to - now_));
  while (std::ssize(samples_) <= kSamples) {
    const Duration at = (last_ - first_) / kSamples * std::ssize(samples_);
    if (first_ + at >= to) {
      break;
    }
    samples_.push_back({at, running_, waiting_});
  }
  now_ = to;
}

void ReplayBooks::credit_fair_shares(double seconds) {
  std::vector<TenantBook*> wanting;
  for (TenantBook& tenant : tenants_) {
    if (tenant.running + tenant.waiting > 0) {
      wanting.push_back(&tenant);
    }
  }
  std::ranges::sort(wanting, {}, [](const TenantBook* tenant) { return tenant->running + tenant->waiting; });
  double left = setup_.cluster.gpus();
  auto others = static_cast<double>(wanting.size());
  for (TenantBook* tenant : wanting) {
    const double share = std::min<double>(tenant->running + tenant->waiting, left / others);
    tenant->due_s += share * seconds;
    tenant->held_s += std::min<double>(tenant->running, share) * seconds;
    left -= share;
    --others;
  }
}

void ReplayBooks::move(std::size_t job, int running, int waiting) {
  const JobRequest& request = setup_.jobs[job].request;
  tenants_[request.tenant].running += running * request.gpus();
  tenants_[request.tenant].waiting += waiting * request.gpus();
  running_ += running * request.gpus();
  waiting_ += waiting * request.gpus();
  jobs_[job].since = now_;
  CHECK(running_ <= setup_.cluster.gpus());
}

void ReplayBooks::arrive(std::size_t job) {
  move(job, 0, 1);
}

void ReplayBooks::start(std::size_t job) {
  jobs_[job].waited += now_ - jobs_[job].since;
  move(job, 1, -1);
}

void ReplayBooks::evict(std::size_t job) {
  ++evictions_;
  lost_s_ += setup_.jobs[job].request.gpus() * seconds_of(now_ - jobs_[job].since);
  move(job, -1, 1);
}

void ReplayBooks::finish(std::size_t job) {
  move(job, -1, 0);
}

template <typename Predicate>
Waits ReplayBooks::waits_of(Predicate counts) const {
  std::vector<double> waits;
  for (const ReplayJob& job : setup_.jobs) {
    if (counts(job.request)) {
      waits.push_back(seconds_of(jobs_[job.request.job].waited));
    }
  }
  if (waits.empty()) {
    return {};
  }
  std::ranges::sort(waits);
  return {waits.size(), std::accumulate(waits.begin(), waits.end(), 0.0) / static_cast<double>(waits.size()),
          percentile(waits, 50), percentile(waits, 99)};
}

std::vector<SizeWaits> ReplayBooks::waits_by_size() const {
  std::vector<SizeWaits> sizes;
  for (int most = 1; most / 2 < setup_.cluster.gpus(); most *= 2) {
    const int least = most / 2 + 1;
    const Waits waits = waits_of(
        [&](const JobRequest& request) { return request.gpus() >= least && request.gpus() <= most; });
    if (waits.jobs > 0) {
      sizes.push_back({least == most ? std::to_string(most) : fmt::format("{}-{}", least, most), waits});
    }
  }
  return sizes;
}

ReplayResult ReplayBooks::result() const {
  ReplayResult result{.by_size = waits_by_size(), .evictions = evictions_, .samples = samples_};
  result.allocation_pct = 100 * allocated_s_ / (setup_.cluster.gpus() * seconds_of(last_ - first_));
  result.all = waits_of([](const JobRequest&) { return true; });
  result.large = waits_of([](const JobRequest& request) { return request.gpus() >= kLargeJobGpus; });
  for (std::size_t tenant = 0; tenant < tenants_.size(); ++tenant) {
    const TenantBook& book = tenants_[tenant];
    result.tenants.push_back(
        {.waits = waits_of([&](const JobRequest& request) { return request.tenant == tenant; }),
         .fair_share_pct = book.due_s > 0 ? 100 * book.held_s / book.due_s : 100});
  }
  double useful_s = 0;
  for (const ReplayJob& job : setup_.jobs) {
    const double work_s = job.request.gpus() * seconds_of(job.duration);
    useful_s += work_s;
    result.tenants[job.request.tenant].gpu_hours += work_s / seconds_of(1h);
  }
  result.work_lost_pct = useful_s > 0 ? 100 * lost_s_ / useful_s : 0;
  result.fairness = jain_index(result.tenants);
  return result;
}

}  // namespace stoker::sim
