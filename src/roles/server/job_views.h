#pragma once

#include "core/control/state.h"
#include "protocol/job_api.h"

// Jobs, and why work waits, as the API shows them.
namespace stoker::api {

// Without its runs and its spec. If the state has a later version of the job, that is shown.
JobView view_of(const control::State& state, const Job& stored, Time now);
RunView view_of(const control::State& state, const Run& run);

Why why_of(const control::State& state, const Caller& caller, const Job& job, Time now);
Why why_of(const control::State& state, const Caller& caller, const control::EndpointControl& control,
           Time now);

}  // namespace stoker::api
