#include "roles/sim/simulation.h"

#include <algorithm>

#include "base/unit_text.h"
#include "core/control/jobs.h"
#include "core/control/locality.h"
#include "core/control/nodes.h"
#include "core/control/replicas.h"
#include "core/control/settle.h"
#include "core/control/tenants.h"
#include "roles/sim/fake_gateway.h"
#include "roles/sim/fake_nodes.h"
#include "roles/sim/journal.h"

namespace stoker::sim {
namespace {

constexpr std::uint64_t kSeed = 1;
constexpr int kMaxRoundsAtOneTime = 1'000'000;
// The scheduler may ask for reviews as long as anything waits. After this long without effect they are over.
constexpr Duration kQuietTime = 24h * 8;

// What the file says will happen. Those of one time are told in the order of their kinds, then of the file.
struct Event {
  enum class Kind : std::uint8_t { NodeDown, CallsEnd, NodeUp, CallsBegin, Submit };

  Time at;
  Kind kind = Kind::Submit;
  std::size_t entry = 0;

  auto operator<=>(const Event&) const = default;
};

std::set<Event> events_of(const scenario::Scenario& scenario) {
  using enum Event::Kind;
  std::set<Event> events;
  const auto add = [&](std::optional<Duration> at, Event::Kind kind, std::size_t entry) {
    if (at) {
      events.insert({kScenarioStart + *at, kind, entry});
    }
  };
  for (std::size_t entry = 0; entry < scenario.nodes.size(); ++entry) {
    const std::vector<scenario::Outage>& down = scenario.nodes[entry].down;
    if (down.empty() || down.front().from > 0s) {
      add(0s, NodeUp, entry);
    }
    for (const scenario::Outage& outage : down) {
      add(outage.from, NodeDown, entry);
      add(outage.to, NodeUp, entry);
    }
  }
  for (std::size_t entry = 0; entry < scenario.endpoints.size(); ++entry) {
    const scenario::EndpointEntry& endpoint = scenario.endpoints[entry];
    if (endpoint.duration != 0s) {
      add(endpoint.at, CallsBegin, entry);
      add(endpoint.duration ? std::optional(endpoint.at + *endpoint.duration) : std::nullopt, CallsEnd,
          entry);
    }
  }
  for (std::size_t entry = 0; entry < scenario.jobs.size(); ++entry) {
    if (scenario.jobs[entry].running.empty()) {
      add(scenario.jobs[entry].at, Submit, entry);
    }
  }
  return events;
}

class Simulation {
 public:
  Simulation(const scenario::Scenario& scenario, Opening opening)
      : scenario_(scenario),
        opening_(std::move(opening)),
        state_(control::restore(opening_.stored, kSeed)),
        journal_(scenario, opening_),
        events_(events_of(scenario)) {
    control::set_settings(step(), scenario.settings);
    tell_data();
    resume_jobs();
    resume_endpoints();
  }

  Result<Outcome> run(const Progress& progress) {
    const Time until = scenario_.until ? kScenarioStart + *scenario_.until : Time::max();
    for (std::optional<Time> next = kScenarioStart; next && *next <= until; next = next_time()) {
      now_ = *next;
      if (journal_.runs() > kMaxRuns || now_ > kScenarioStart + 10 * scenario::kLongest) {
        return fail(ErrorCode::InvalidInput,
                    "it passes the limit of {} runs or {}; end it sooner with `until`", kMaxRuns,
                    to_text(10 * scenario::kLongest));
      }
      progress(fmt::format("{} simulated, {} runs", to_rough_text(now_ - kScenarioStart), journal_.runs()));
      tell_reports();
      while (!events_.empty() && events_.begin()->at == now_) {
        tell(events_.extract(events_.begin()).value());
        last_change_ = now_;
      }
      TRY(settle());
    }
    Outcome outcome = journal_.finish(state_, scenario_.until ? until : now_);
    outcome.end = scenario_.until.value_or(last_change_ - kScenarioStart);
    return outcome;
  }

 private:
  control::Step step() { return {state_, effects_, now_}; }

  void tell_data() {
    for (std::size_t entry = 0; entry < scenario_.nodes.size(); ++entry) {
      for (const scenario::Data& data : scenario_.nodes[entry].data) {
        for (const Tenant& tenant : opening_.stored.tenants) {
          if (data.tenant.value_or(tenant.name) == tenant.name) {
            control::node_has_run(state_, opening_.stored.nodes[entry].id, tenant.id, data.workload);
          }
        }
      }
    }
  }

  void resume_jobs() {
    for (const auto& [id, entry] : opening_.job_entries) {
      ids_.emplace(scenario_.jobs[entry].name, id);
    }
    for (const Run& run : opening_.stored.runs) {
      for (int rank = 0; const Worker& worker : run.workers) {
        if (!worker.exit) {
          nodes_.start(worker.node, worker.id, exit_of(run.job, rank, run.start), now_);
        }
        ++rank;
      }
    }
  }

  void resume_endpoints() {
    auto replica = opening_.stored.replicas.begin();
    for (std::size_t entry = 0; entry < scenario_.endpoints.size(); ++entry) {
      const scenario::EndpointEntry& endpoint = scenario_.endpoints[entry];
      std::vector<TargetLoad> targets;
      for (const scenario::Running& running : endpoint.running) {
        targets.push_back({replica->id, running.idle ? 0 : 1, now_ - running.idle.value_or(0s)});
        nodes_.start(replica->node, replica->id, std::nullopt, now_);
        ++replica;
      }
      gateway_.add(opening_.stored.endpoints[entry].id, endpoint.spec.calls.concurrency, std::move(targets));
    }
  }

  // A run fails by its first worker, and the others are then stopped.
  std::optional<Exit> exit_of(JobId job, int rank, Time start) const {
    const scenario::JobEntry& entry = scenario_.jobs[journal_.job(job).entry];
    const Time end = start + entry.duration.value_or(0s);
    if (journal_.job(job).failures >= entry.fails) {
      return entry.duration ? std::optional(Exit{ExitKind::Succeeded, 0, "", end}) : std::nullopt;
    }
    const Exit failure{entry.duration ? ExitKind::Crashed : ExitKind::StartFailed, 1,
                       "it failed, as the scenario says", end};
    return rank == 0 ? std::optional(failure) : std::nullopt;
  }

  void tell(const Event& event) {
    switch (event.kind) {
      case Event::Kind::NodeDown:
        nodes_.go_down(opening_.stored.nodes[event.entry].id);
        return control::node_disconnected(step(), opening_.stored.nodes[event.entry].id);
      case Event::Kind::NodeUp:
        return connect(opening_.stored.nodes[event.entry]);
      case Event::Kind::CallsEnd:
        return gateway_.set_calls(opening_.stored.endpoints[event.entry].id, 0);
      case Event::Kind::CallsBegin:
        return gateway_.set_calls(opening_.stored.endpoints[event.entry].id,
                                  scenario_.endpoints[event.entry].calls);
      case Event::Kind::Submit:
        if (const Result<> submitted = submit(event.entry); !submitted) {
          journal_.refuse(event.entry, submitted.error().message);
        }
    }
  }

  void connect(const Node& node) {
    nodes_.come_up(node.id);
    control::node_connected(step(), node, nodes_.running_on(node.id), {});
  }

  Result<> submit(std::size_t position) {
    const scenario::JobEntry& entry = scenario_.jobs[position];
    if (!entry.refusal.empty()) {
      return fail(ErrorCode::InvalidInput, "{}", entry.refusal);
    }
    keep_records();  // a predecessor may have just ended
    std::vector<control::Predecessor> after;
    for (const std::string& name : entry.after) {
      if (!ids_.contains(name)) {
        return fail(ErrorCode::NotFound, "after: {} was refused", name);
      }
      after.push_back({ids_.at(name), journal_.job(ids_.at(name)).state});
    }
    const TenantId tenant = opening_.tenants.at(entry.tenant);
    const JobId id =
        TRY(control::submit({state_, effects_, now_ - entry.age}, tenant, spec_of(entry), after));
    ids_.emplace(entry.name, id);
    journal_.accept(position, id);
    const bool suspends = entry.suspended && control::find_job(state_, tenant, id) != nullptr;
    return suspends ? control::suspend(step(), tenant, id) : Result<>();
  }

  // Each of these returns whether there was anything to tell.
  bool tell_reports() {
    const std::vector<FakeNodes::Report> reports = nodes_.take_reports(now_);
    for (const auto& [node, status] : reports) {
      control::replica_reported(step(), node, status);
    }
    return !reports.empty();
  }

  bool tell_loads() {
    const std::vector<Load> loads = gateway_.take_loads(now_);
    for (const Load& load : loads) {
      control::load_reported(step(), load);
    }
    return !loads.empty();
  }

  void keep_records() {
    for (const Record& record : std::exchange(effects_.records, {})) {
      last_change_ = journal_.keep(record, now_) ? now_ : last_change_;
    }
  }

  void carry_out() {
    keep_records();
    const control::Effects effects = std::exchange(effects_, {});
    for (const auto& [node, command] : effects.commands) {
      if (const auto* worker = std::get_if<StartWorker>(&command)) {
        nodes_.start(node, worker->replica, exit_of(worker->job, worker->rank, now_), now_);
      } else if (const auto* replica = std::get_if<StartReplica>(&command)) {
        nodes_.start(node, replica->replica, std::nullopt, now_);
      } else if (const auto* stop = std::get_if<StopReplica>(&command)) {
        nodes_.stop(node, stop->replica, now_);
      }
    }
    for (const auto& [id, route] : effects.routes) {
      gateway_.set_route(route.value(), now_);
    }
  }

  Result<> settle() {
    tell_loads();
    for (int round = 0; round < kMaxRoundsAtOneTime && journal_.runs() <= kMaxRuns; ++round) {
      review_at_ = control::settle(step());
      carry_out();
      const bool has_reports = tell_reports();
      if (!tell_loads() && !has_reports && review_at_.value_or(Time::max()) > now_) {
        return {};
      }
    }
    return fail(ErrorCode::Internal,
                "at {} work never stops starting and stopping; please report this scenario",
                to_text(now_ - kScenarioStart));
  }

  std::optional<Time> next_time() const {
    Time next = std::min(nodes_.next_exit().value_or(Time::max()),
                         events_.empty() ? Time::max() : events_.begin()->at);
    const bool more_is_due =
        scenario_.until || next != Time::max() || !state_.job_reviews.empty() || !state_.reviews.empty();
    if (review_at_ && (more_is_due || *review_at_ <= last_change_ + kQuietTime)) {
      next = std::min(next, *review_at_);
    }
    return next == Time::max() ? std::nullopt : std::optional(next);
  }

  const scenario::Scenario& scenario_;
  Opening opening_;
  control::State state_;
  control::Effects effects_;
  Journal journal_;
  FakeNodes nodes_;
  FakeGateway gateway_;
  std::set<Event> events_;
  std::map<std::string, JobId> ids_;  // of the jobs that were accepted
  Time now_ = kScenarioStart;
  Time last_change_ = kScenarioStart;
  std::optional<Time> review_at_;
};

}  // namespace

Result<Outcome> run_scenario(const scenario::Scenario& scenario, const Progress& progress) {
  return Simulation(scenario, TRY(open_scenario(scenario))).run(progress);
}

}  // namespace stoker::sim
