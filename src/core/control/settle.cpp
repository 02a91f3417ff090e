#include "core/control/settle.h"

#include <algorithm>

#include "core/control/allocations.h"
#include "core/control/applier.h"
#include "core/control/arrays.h"
#include "core/control/endpoints.h"
#include "core/control/job_queue.h"
#include "core/control/revisions.h"
#include "core/control/routes.h"
#include "core/control/runs.h"
#include "core/control/scaling.h"

namespace stoker::control {
namespace {

void follow_the_clock(Step step) {
  State& state = step.state;
  for (auto due = state.reviews.begin(); due != state.reviews.end() && due->first <= step.now; ++due) {
    state.changed.insert(due->second);
  }
  while (!state.job_reviews.empty() && state.job_reviews.begin()->first <= step.now) {
    JobControl& control = state.jobs.at(state.job_reviews.begin()->second);
    review_job_at(state, control, std::nullopt);
    if (control.run) {
      time_out(step, control);
    } else {
      admit(state, control, step.now);
    }
  }
}

bool has_changes(const State& state) {
  return !state.changed.empty() || !state.changed_arrays.empty();
}

void review_changes(Step step, std::set<EndpointId>& reviewed) {
  State& state = step.state;
  while (has_changes(state)) {
    for (const JobId id : std::exchange(state.changed_arrays, {})) {
      review_array(step, id);
    }
    for (const EndpointId id : std::exchange(state.changed, {})) {
      review_endpoint(step, state.endpoints.at(id));
      reviewed.insert(id);
    }
  }
}

void publish(Step step, EndpointControl& control) {
  forget_old_revisions(step.state, control);
  Route route = route_of(step.state, control, step.now);
  if (route.refusal && route.refusal->code == kUnsatisfiable) {
    step.state.unsatisfiable.insert(route.endpoint);
  }
  if (route != control.route) {
    control.route = route;
    step.effects.routes[route.endpoint] = std::move(route);
  }
  if (control.endpoint.deleting) {
    finish_deleting(step, control);
  }
}

template <typename Reviews>
std::optional<Time> earlier(std::optional<Time> time, const Reviews& reviews) {
  return reviews.empty() ? time : std::min(time.value_or(Time::max()), reviews.begin()->first);
}

}  // namespace

std::optional<Time> settle(Step step) {
  State& state = step.state;
  follow_the_clock(step);

  // A start may call for an array's next elements, and an evicted replica for another.
  std::set<EndpointId> reviewed;
  std::optional<Time> next;
  do {
    review_changes(step, reviewed);
    if (!state.closing) {
      const sched::Plan plan = state.scheduler.decide(step.now);
      CHECK(apply(step, plan) == 0);
      next = plan.review_at;
    }
  } while (has_changes(state));

  record_recent_use(step);
  for (const EndpointId id : reviewed) {
    step.effects.changed.insert(as_owner(id));
    publish(step, state.endpoints.at(id));
  }
  return earlier(earlier(next, state.reviews), state.job_reviews);
}

}  // namespace stoker::control
