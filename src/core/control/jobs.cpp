#include "core/control/jobs.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "base/unit_text.h"
#include "core/control/job_queue.h"
#include "core/control/runs.h"
#include "core/control/tenants.h"

namespace stoker::control {
namespace {

Result<> check_may_submit(const State& state, const Job& job) {
  TRY(check_tenant_exists(state, job.tenant));
  const Tenant& tenant = state.tenants.at(job.tenant);
  const JobSpec& spec = *job.spec;
  if (state.endpoint_names.contains({tenant.id, spec.name})) {
    return fail(ErrorCode::Conflict,
                "{} is the name of an endpoint, and endpoints and jobs share their names; choose another",
                spec.name);
  }
  if (spec.host_network && !tenant.policy.host_network) {
    return fail(
        ErrorCode::Forbidden,
        "host_network: tenant {} has not been granted its nodes' network; an administrator can do that "
        "with `stoker tenant set {} --host-network`",
        tenant.name, tenant.name);
  }
  if (const auto count = state.job_counts.find(tenant.id);
      count != state.job_counts.end() && count->second >= kMaxJobsPerTenant) {
    return fail(ErrorCode::Overloaded,
                "a tenant may have {} jobs that have not ended; wait for some, cancel some, or use an array",
                kMaxJobsPerTenant);
  }
  return state.scheduler.check(work_of(job)).context(spec.name);
}

Result<std::vector<JobId>> yet_to_succeed(const State& state, TenantId tenant,
                                          std::span<const Predecessor> after) {
  std::set<JobId> pending;
  for (const Predecessor& earlier : after) {
    if (is_final(earlier.state)) {
      continue;
    }
    if (find_job(state, tenant, earlier.id) == nullptr) {
      return fail(ErrorCode::Conflict, "after: job {} ended just now; submit this one again", earlier.id);
    }
    pending.insert(earlier.id);
  }
  return std::vector(pending.begin(), pending.end());
}

void grant_to_job(Step step, JobControl& control, JobWish wish) {
  Job& job = control.job;
  if (control.run) {
    save(step, job);
    if (wish != JobWish::Run) {
      stop_run(step, control, RunOutcome::Withdrawn,
               wish == JobWish::Cancel ? "it was cancelled" : "it was suspended");
    }
  } else if (wish == JobWish::Cancel) {
    finish(step, job.id, JobState::Cancelled, "it was cancelled");
  } else {
    job.state = wish == JobWish::Run ? JobState::Waiting : JobState::Suspended;
    withdraw(step.state, control);
    admit(step.state, control, step.now);
    save(step, job);
    note(step, job, wish == JobWish::Run ? "the job is resumed" : "the job is suspended");
  }
}

// Returns whether that changed it. A cancel cannot be taken back.
bool set_wish(Job& job, JobWish wish) {
  return job.wish != JobWish::Cancel && std::exchange(job.wish, wish) != wish;
}

void grant_to_array(Step step, JobControl& array, JobWish wish) {
  step.state.changed_arrays.insert(array.job.id);
  for (const auto& [index, id] : std::map(array.elements)) {
    if (JobControl& element = step.state.jobs.at(id); set_wish(element.job, wish)) {
      grant_to_job(step, element, wish);
    }
  }
}

Result<> ask(Step step, TenantId tenant, JobId id, JobWish wish) {
  if (find_job(step.state, tenant, id) == nullptr) {
    return fail(ErrorCode::NotFound, "there is no job {} that has not ended", id);
  }
  JobControl& control = step.state.jobs.at(id);
  const Job& job = control.job;
  if (job.wish == JobWish::Cancel && wish != JobWish::Cancel) {
    return fail(ErrorCode::Conflict, "{} is being cancelled; submit it again to run it", name_of(job));
  }
  if (job.array && wish == JobWish::Run && step.state.jobs.at(job.array).job.wish != JobWish::Run) {
    return fail(ErrorCode::Conflict, "its array is suspended; `stoker job resume {}` resumes all of it",
                job.array);
  }
  const bool changed = set_wish(control.job, wish);
  if (job.tally) {
    grant_to_array(step, control, wish);
  } else if (changed) {
    grant_to_job(step, control, wish);
  }
  return {};
}

// The first that still has a worker of the job, and is not connected. Null if there is none.
const Node* absent_node(const State& state, const JobControl& control) {
  if (!control.run) {
    return nullptr;
  }
  for (const Worker& worker : control.run->workers) {
    if (!worker.exit && !state.connected(worker.node)) {
      return &state.cluster.at(worker.node).node();
    }
  }
  return nullptr;
}

std::string reason_while_placed(const State& state, const JobControl& control, const Run& run) {
  if (const Node* absent = absent_node(state, control)) {
    return fmt::format("node {} is not connected{}", absent->name,
                       run.outcome ? ", and has yet to report that its workers are gone" : "");
  }
  if (run.outcome) {
    return run.reason;
  }
  return control.workers_starting > 0 ? "its workers are starting" : "";
}

// By id, since a name means only the latest job. An element resumes only with its array.
std::string how_to_resume(const State& state, const Job& job) {
  const bool with_array = job.array && state.jobs.at(job.array).job.wish == JobWish::Suspend;
  return fmt::format("`stoker job resume {}` queues it again", with_array ? job.array : job.id);
}

std::string waiting_for_jobs(const State& state, const Job& job) {
  std::set<std::string> names;
  for (const JobId id : job.after) {
    const Job& earlier = state.jobs.at(id).job;
    if (earlier.wish == JobWish::Suspend) {
      return fmt::format("runs after {}, which is suspended; {}", name_of(earlier),
                         how_to_resume(state, earlier));
    }
    names.insert(name_of(earlier));
  }
  return fmt::format("runs after {}, which {} yet to succeed", fmt::join(names, ", "),
                     names.size() == 1 ? "has" : "have");
}

// The one that says most about its array: the first that waits, for room or for a node to confirm its stop,
// or else the first. Null if there is none.
const JobControl* telling_element(const State& state, const JobControl& array) {
  for (const auto& [index, id] : array.elements) {
    const JobControl& element = state.jobs.at(id);
    if (element.job.state == JobState::Waiting ||
        (element.job.state == JobState::Stopping && absent_node(state, element) != nullptr)) {
      return &element;
    }
  }
  return array.elements.empty() ? nullptr : &state.jobs.at(array.elements.begin()->second);
}

}  // namespace

Result<JobId> submit(Step step, TenantId tenant, JobSpec spec, std::span<const Predecessor> after) {
  CHECK(after.size() == spec.after.size());
  State& state = step.state;
  const auto id = state.ids.next<JobId>();
  Job job{id, tenant, state.last_job_number + 1, std::make_shared<const JobSpec>(std::move(spec)), step.now};
  TRY(check_may_submit(state, job));
  job.after = TRY(yet_to_succeed(state, tenant, after));
  if (job.spec->array) {
    job.tally.emplace();
  }
  state.last_job_number = job.number;
  JobControl& control = add_job(state, std::move(job));
  save(step, control.job);

  for (std::size_t i = 0; i < after.size(); ++i) {
    if (after[i].state == JobState::Failed || after[i].state == JobState::Cancelled) {
      finish(step, id, JobState::Failed, broken_chain(control.job.spec->after[i], after[i].state));
      return id;
    }
  }
  admit(state, control, step.now);
  return id;
}

Result<> cancel(Step step, TenantId tenant, JobId job) {
  return ask(step, tenant, job, JobWish::Cancel);
}

Result<> suspend(Step step, TenantId tenant, JobId job) {
  return ask(step, tenant, job, JobWish::Suspend);
}

Result<> resume(Step step, TenantId tenant, JobId job) {
  return ask(step, tenant, job, JobWish::Run);
}

const Job* find_job(const State& state, TenantId tenant, JobId job) {
  const auto found = state.jobs.find(job);
  return found != state.jobs.end() && found->second.job.tenant == tenant ? &found->second.job : nullptr;
}

std::string reason_of(const State& state, const Job& job, Time now) {
  const JobControl& control = state.jobs.at(job.id);
  if (control.run) {
    return reason_while_placed(state, control, *control.run);
  }
  if (job.state == JobState::Suspended) {
    return how_to_resume(state, job);
  }
  if (!job.after.empty()) {
    return waiting_for_jobs(state, job);
  }
  if (job.tally) {
    const JobControl* element = telling_element(state, control);
    return element != nullptr ? reason_of(state, element->job, now) : "";
  }
  if (state.closing) {
    return "Stoker is shutting down";
  }
  if (!control.queued) {
    return fmt::format("tries again in {}, after: {}",
                       to_rough_text(std::max(job.retry_at.value_or(now) - now, Duration::zero())),
                       cut(job.reason, '\n').first);
  }
  return state.scheduler.reason(as_work(job.id), now);
}

std::optional<sched::WorkId> work_behind(const State& state, const Job& job) {
  const JobControl& own = state.jobs.at(job.id);
  const JobControl* control = job.tally ? telling_element(state, own) : &own;
  if (control == nullptr || !control->queued || control->job.state == JobState::Stopping) {
    return std::nullopt;
  }
  return as_work(control->job.id);
}

}  // namespace stoker::control
