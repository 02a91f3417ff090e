#include "core/control/job_queue.h"

#include "base/text.h"
#include "core/control/locality.h"

namespace stoker::control {
namespace {

struct Ending {
  JobId job;
  JobState state;
  std::string reason;
};

std::string_view verdict(JobState final_state) {
  if (final_state == JobState::Cancelled) {
    return "was cancelled";
  }
  return final_state == JobState::Succeeded ? "succeeded" : "failed";
}

void count_in_array(Step step, const Job& element, int index) {
  JobControl& array = step.state.jobs.at(element.array);
  ArrayTally& tally = array.job.tally.value();
  array.elements.erase(index);
  array.job.evictions += element.evictions;
  array.job.failures += element.failures;
  step.state.changed_arrays.insert(element.array);
  if (element.state != JobState::Failed) {
    ++(element.state == JobState::Succeeded ? tally.succeeded : tally.cancelled);
    return;
  }
  if (++tally.failed == 1) {
    array.job.exit_code = element.exit_code;
  }
  if (tally.failed_indexes.size() < kFailedIndexesKept) {
    tally.failed_indexes.push_back(index);
  }
  note(step, array.job, fmt::format("{} failed: {}", name_of(element), cut(element.reason, '\n').first));
}

void give_up_name(State& state, const Job& job) {
  --state.job_counts.at(job.tenant);
  const auto named = state.job_names.find({job.tenant, job.spec->name});
  if (--named->second == 0) {
    state.job_names.erase(named);
  }
}

void tell_dependants(Step step, const JobControl& ended, std::vector<Ending>& endings) {
  for (const JobId id : ended.dependants) {
    JobControl& dependant = step.state.jobs.at(id);
    std::erase(dependant.job.after, ended.job.id);
    if (ended.job.state == JobState::Succeeded) {
      save(step, dependant.job);
      admit(step.state, dependant, step.now);
    } else {
      endings.push_back({id, JobState::Failed, broken_chain(name_of(ended.job), ended.job.state)});
    }
  }
}

void end(Step step, JobControl& control, Ending ending, std::vector<Ending>& endings) {
  State& state = step.state;
  Job& job = control.job;
  CHECK(!control.run && control.elements.empty());
  withdraw(state, control);
  for (const JobId earlier : std::exchange(job.after, {})) {
    state.jobs.at(earlier).dependants.erase(job.id);
  }
  job.state = ending.state;
  job.reason = std::move(ending.reason);
  job.ended = step.now;
  job.retry_at.reset();
  if (job.state == JobState::Succeeded) {
    job.exit_code = 0;
  }
  if (job.tally) {
    job.tally->cancelled += job.spec->array.value().count - job.tally->made;
  }
  save(step, job);
  note(step, job,
       job.state == JobState::Failed ? fmt::format("the job failed: {}", cut(job.reason, '\n').first)
                                     : fmt::format("the job {}", verdict(job.state)));
  if (job.array_index) {
    count_in_array(step, job, *job.array_index);
  } else {
    give_up_name(state, job);
  }
  tell_dependants(step, control, endings);
  state.changed_arrays.erase(ending.job);
  state.jobs.erase(ending.job);
}

}  // namespace

sched::Work work_of(const Job& job) {
  const JobSpec& spec = *job.spec;
  return {.id = as_work(job.id),
          .tenant = job.tenant,
          .name = spec.name,
          .request = spec.workload.resources,
          .workers = spec.workers,
          .leader = spec.leader,
          .where = spec.scheduling.where,
          .rank = {.priority = spec.scheduling.priority, .preemptible = spec.scheduling.preemptible},
          .time_limit = spec.time_limit,
          .submitted = job.created,
          .data = data_keys(job.tenant, spec.workload),
          .restarts = true};
}

JobControl& add_job(State& state, Job job) {
  if (job.array_index) {
    state.jobs.at(job.array).elements.emplace(*job.array_index, job.id);
  } else {
    ++state.job_counts[job.tenant];
    ++state.job_names[{job.tenant, job.spec->name}];
  }
  for (const JobId earlier : job.after) {
    state.jobs.at(earlier).dependants.insert(job.id);
  }
  JobControl& control = state.jobs[job.id];
  control.job = std::move(job);
  return control;
}

void save(Step step, Job& job) {
  ++job.version;
  step.effects.records.emplace_back(job);
  step.effects.changed.insert(as_owner(job.id));
}

void note(Step step, const Job& job, std::string text) {
  step.effects.notes.push_back({job.tenant, as_owner(job.id), std::move(text)});
  step.effects.changed.insert(as_owner(job.id));
}

void admit(State& state, JobControl& control, Time now) {
  Job& job = control.job;
  if (job.state != JobState::Waiting || !job.after.empty() || control.queued) {
    return;
  }
  if (job.tally) {
    state.changed_arrays.insert(job.id);
  } else if (job.retry_at > now) {
    review_job_at(state, control, job.retry_at);
  } else {
    job.retry_at.reset();
    control.queued = true;
    state.scheduler.submit(work_of(job));
  }
}

void withdraw(State& state, JobControl& control) {
  review_job_at(state, control, std::nullopt);
  if (std::exchange(control.queued, false)) {
    state.scheduler.remove(as_work(control.job.id));
  }
}

void review_job_at(State& state, JobControl& control, std::optional<Time> time) {
  if (control.review_at) {
    state.job_reviews.erase({*control.review_at, control.job.id});
  }
  control.review_at = time;
  if (time) {
    state.job_reviews.emplace(*time, control.job.id);
  }
}

// A loop, since a chain of jobs may be longer than the stack is deep.
void finish(Step step, JobId id, JobState final_state, std::string reason) {
  std::vector<Ending> endings{{id, final_state, std::move(reason)}};
  while (!endings.empty()) {
    Ending ending = std::move(endings.back());
    endings.pop_back();
    if (const auto found = step.state.jobs.find(ending.job); found != step.state.jobs.end()) {
      end(step, found->second, std::move(ending), endings);
    }
  }
}

std::string broken_chain(std::string_view name, JobState final_state) {
  return fmt::format("it was to run after {}, which {}; submit both again", name, verdict(final_state));
}

}  // namespace stoker::control
