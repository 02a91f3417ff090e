#include "core/control/scaling.h"

#include <algorithm>

#include "base/unit_text.h"
#include "core/control/claims.h"
#include "core/control/parking.h"
#include "core/control/replicas.h"
#include "core/control/revisions.h"

namespace stoker::control {
namespace {

void review_by(EndpointControl& control, Time time) {
  control.review_at = std::min(control.review_at.value_or(time), time);
}

scale::Usage usage_of(const EndpointControl& control, RevisionId revision) {
  scale::Usage usage{.queued = control.load.queued};
  for (const auto& [id, replica] : control.replicas) {
    if (replica.revision != revision || !takes_or_will_take_calls(replica)) {
      continue;
    }
    ++usage.replicas;
    if (const TargetLoad* load = control.load_of(id)) {
      usage.in_flight += load->in_flight;
      if (load->in_flight == 0) {
        usage.idle.push_back({id, load->idle_since});
      }
    }
  }
  return usage;
}

// Each of these two returns how many more replicas the revision wants.
int scale_serving(Step step, EndpointControl& control, const Revision& serving) {
  const scale::Decision decision = scale::decide(serving.spec.scale, serving.spec.calls.concurrency,
                                                 usage_of(control, serving.id), step.now);
  for (const ReplicaId id : decision.stop) {
    put_aside(step, control, control.replicas.at(id));
  }
  control.spare = decision.spare;
  if (decision.review_at) {
    review_by(control, *decision.review_at);
  }
  if (control.health.backing_off(step.now)) {
    review_by(control, control.health.retry_at());
    return 0;
  }
  return wanted_while_parking(step.state, control, serving.id, decision.start);
}

int prove_starting(Step step, EndpointControl& control, const Revision& starting) {
  if (usage_of(control, starting.id).replicas > 0) {
    return 0;
  }
  const Duration patience = starting.spec.calls.queue_timeout;
  const auto want = control.wants.find(starting.id);
  const bool has_waited = want != control.wants.end();
  const Time deadline = (has_waited ? want->second.since : step.now) + patience;
  if (has_waited && step.now >= deadline) {
    abandon(step, control, starting.id,
            fmt::format("no room for a replica within {}: {}. Deploy again once there is", to_text(patience),
                        reason_of(step.state, want->second, step.now)));
    return 0;
  }
  review_by(control, deadline);
  return 1;
}

int more_wanted(Step step, EndpointControl& control, const Revision& revision) {
  if (step.state.closing || revision.state > RevisionState::Serving) {
    return 0;
  }
  return revision.state == RevisionState::Serving ? scale_serving(step, control, revision)
                                                  : prove_starting(step, control, revision);
}

void stop_overdue(Step step, EndpointControl& control) {
  for (const auto& [id, deadline] : control.drain_deadlines) {
    Replica& replica = control.replicas.at(id);
    if (step.now < deadline) {
      review_by(control, deadline);
    } else if (replica.state == ReplicaState::Draining) {
      stop(step, replica);
    }
  }
}

}  // namespace

void review_endpoint(Step step, EndpointControl& control) {
  if (control.review_at) {
    step.state.reviews.erase({*control.review_at, control.endpoint.id});
  }
  control.review_at.reset();
  control.spare.clear();

  stop_overdue(step, control);
  if (const std::optional<Time> expiry = review_parking(step, control)) {
    review_by(control, *expiry);
  }
  for (const auto& [id, revision] : control.revisions) {
    claim(step, control, revision, more_wanted(step, control, revision));
  }
  if (control.review_at) {
    step.state.reviews.emplace(*control.review_at, control.endpoint.id);
  }
}

}  // namespace stoker::control
