#include "core/control/arrays.h"

#include "core/control/job_queue.h"

namespace stoker::control {
namespace {

bool needs_element(const JobControl& array) {
  const JobArray& shape = array.job.spec->array.value();
  const int live = static_cast<int>(array.elements.size());
  return array.job.wish == JobWish::Run && array.job.after.empty() &&
         array.job.tally.value().made < shape.count && live < shape.parallelism.value_or(shape.count) &&
         live - array.elements_placed < kMaxElementsWaiting;
}

// It is as old as its array, so a sweep keeps its place in the queue.
void make_element(Step step, Job& array) {
  JobControl& element = add_job(step.state, {.id = step.state.ids.next<JobId>(),
                                             .tenant = array.tenant,
                                             .number = array.number,
                                             .spec = array.spec,
                                             .created = array.created,
                                             .array = array.id,
                                             .array_index = array.tally.value().made++});
  save(step, element.job);
  admit(step.state, element, step.now);
}

void finish_array(Step step, const Job& array) {
  const ArrayTally& tally = array.tally.value();
  const int count = array.spec->array.value().count;
  if (tally.succeeded == count) {
    finish(step, array.id, JobState::Succeeded, "");
  } else if (array.wish == JobWish::Cancel) {
    finish(step, array.id, JobState::Cancelled, "it was cancelled");
  } else if (tally.failed > 0) {
    finish(step, array.id, JobState::Failed,
           fmt::format("{} of its {} elements failed; `stoker logs {}.{}` shows the first", tally.failed,
                       count, array.id, tally.failed_indexes.front()));
  } else {
    finish(step, array.id, JobState::Cancelled,
           fmt::format("{} of its {} elements were cancelled", tally.cancelled, count));
  }
}

JobState state_of(const JobControl& array) {
  if (array.elements_placed > 0) {
    return array.job.wish == JobWish::Run ? JobState::Running : JobState::Stopping;
  }
  return array.job.wish == JobWish::Run ? JobState::Waiting : JobState::Suspended;
}

}  // namespace

void review_array(Step step, JobId id) {
  const auto found = step.state.jobs.find(id);
  if (found == step.state.jobs.end()) {
    return;
  }
  JobControl& array = found->second;
  while (needs_element(array)) {
    make_element(step, array.job);
  }
  const bool all_made = array.job.tally.value().made == array.job.spec->array.value().count;
  if (array.elements.empty() && (all_made || array.job.wish == JobWish::Cancel)) {
    finish_array(step, array.job);
    return;
  }
  array.job.state = state_of(array);
  save(step, array.job);
}

}  // namespace stoker::control
