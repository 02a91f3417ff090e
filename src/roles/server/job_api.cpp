#include "core/control/jobs.h"
#include "platform/store/job_store.h"
#include "protocol/spec_json.h"
#include "roles/server/api.h"
#include "roles/server/job_lookup.h"
#include "roles/server/job_views.h"
#include "roles/server/log_pages.h"
#include "roles/server/parameters.h"
#include "roles/server/source_check.h"

namespace stoker::api {
namespace {

constexpr std::int64_t kJobsListed = 1000;
constexpr std::int64_t kMaxJobsListed = 10'000;
constexpr Duration kStopMargin = 30s;  // beyond a job's grace
constexpr Duration kMaxStopWait = 15min;

Result<Job> job_in_path(Exchange& exchange) {
  return find_job(exchange.services, exchange.caller.tenant, exchange.arguments[0]);
}

Result<http::Response> describe_job(Services& services, TenantId tenant, JobId id, int status = 200) {
  const control::State& state = services.control.state();
  const Job* live = control::find_job(state, tenant, id);
  const Job job = live != nullptr ? *live : TRY(find_job(services, tenant, id.text()));
  JobView view = view_of(state, job, now());
  view.spec = *job.spec;
  for (const Run& run : TRY(store::runs_of(services.database, tenant, id))) {
    view.runs.push_back(view_of(state, run));
  }
  return json_response(view, status);
}

Result<http::Response> submit(Services& services, TenantId tenant, const JobSpec& spec) {
  std::vector<control::Predecessor> after;
  for (const std::string& name : spec.after) {
    const Result<Job> earlier = find_job(services, tenant, name).context("after");
    if (!earlier) {
      const ErrorCode code = earlier.error().code;
      return Failure({code == ErrorCode::NotFound ? ErrorCode::InvalidInput : code, earlier.error().message});
    }
    after.push_back({earlier->id, earlier->state});
  }
  const JobId id = TRY(services.control.request(
      [&](control::Step step) { return control::submit(step, tenant, spec, after); }));
  return describe_job(services, tenant, id, 201);
}

Result<> post_job(Exchange& exchange) {
  const JobSpec spec = TRY(job_spec_from_json(exchange.request.body));
  accept_if_uploaded(exchange, spec.workload,
                     [&services = exchange.services, tenant = exchange.caller.tenant, spec] {
                       return submit(services, tenant, spec);
                     });
  return {};
}

Result<> list_jobs(Exchange& exchange) {
  std::optional<JobState> wanted;
  if (const std::optional<std::string_view> text = exchange.request.parameter("state")) {
    wanted = TRY(enum_from_name<JobState>(*text).context("state"));
  }
  const std::optional<std::string_view> limit_text = exchange.request.parameter("limit");
  const std::int64_t limit = limit_text ? TRY(count_from("limit", *limit_text)) : kJobsListed;
  if (limit > kMaxJobsListed) {
    return fail(ErrorCode::InvalidInput, "limit: a list has at most {} jobs; narrow it by state",
                kMaxJobsListed);
  }
  Services& services = exchange.services;
  const Time time = now();
  std::vector<JobView> views;
  for (const Job& job :
       TRY(store::list_jobs(services.database, exchange.caller.tenant, wanted, static_cast<int>(limit)))) {
    views.push_back(view_of(services.control.state(), job, time));
  }
  exchange.responder.send(json_response(views));
  return {};
}

Result<> get_job(Exchange& exchange) {
  const Job job = TRY(job_in_path(exchange));
  const std::int64_t seen = TRY(count_from("version", exchange.request.parameter("version").value_or("0")));
  const auto check = [&services = exchange.services, tenant = job.tenant, id = job.id,
                      seen](bool time_is_up) -> Waiters::Answer {
    const Job* live = control::find_job(services.control.state(), tenant, id);
    if (live != nullptr && live->version == seen && !time_is_up) {
      return std::nullopt;
    }
    return TRY(describe_job(services, tenant, id));
  };
  exchange.services.waiters.add(as_owner(job.id), exchange.responder, TRY(wait_parameter(exchange.request)),
                                check);
  return {};
}

using Wish = Result<> (*)(control::Step, TenantId, JobId);

// Answers once the job is no longer stopping. Given a `wait`, it answers after that with the job as it is.
Result<> change_job(Exchange& exchange, Wish wish) {
  Services& services = exchange.services;
  const Job job = TRY(job_in_path(exchange));
  const bool has_wait = exchange.request.parameter("wait").has_value();
  const Duration wait = has_wait ? TRY(wait_parameter(exchange.request))
                                 : std::min(job.spec->grace + kStopMargin, kMaxStopWait);
  if (!is_final(job.state)) {
    TRY(services.control.request([&](control::Step step) { return wish(step, job.tenant, job.id); }));
  } else if (job.state != JobState::Cancelled || wish != control::cancel) {
    return fail(ErrorCode::Conflict, "{} has already ended, and is {}; submit it again to run it",
                name_of(job), enum_name(job.state));
  }
  const auto check = [&services, tenant = job.tenant, id = job.id, wish,
                      has_wait](bool time_is_up) -> Waiters::Answer {
    const control::State& state = services.control.state();
    const Job* live = control::find_job(state, tenant, id);
    if (live == nullptr || live->state != JobState::Stopping || wish == control::resume ||
        (time_is_up && has_wait)) {
      return TRY(describe_job(services, tenant, id));
    }
    if (time_is_up) {
      return fail(ErrorCode::Timeout, "the request stands, but {} is still stopping: {}", name_of(*live),
                  control::reason_of(state, *live, now()));
    }
    return std::nullopt;
  };
  services.waiters.add(as_owner(job.id), exchange.responder, wait, check);
  return {};
}

Result<> cancel_job(Exchange& exchange) {
  return change_job(exchange, control::cancel);
}

Result<> suspend_job(Exchange& exchange) {
  return change_job(exchange, control::suspend);
}

Result<> resume_job(Exchange& exchange) {
  return change_job(exchange, control::resume);
}

Result<> get_logs(Exchange& exchange) {
  return send_log_page(exchange, as_owner(TRY(job_in_path(exchange)).id), [] { return Result<>(); });
}

Result<> get_why(Exchange& exchange) {
  const control::State& state = exchange.services.control.state();
  const std::string& name = exchange.arguments[0];
  if (const Result<EndpointId> endpoint = state.id_of(exchange.caller.tenant, name)) {
    exchange.responder.send(
        json_response(why_of(state, exchange.caller, state.endpoints.at(*endpoint), now())));
    return {};
  }
  const Job job = TRY(find_job(exchange.services, exchange.caller.tenant, name, Sought::EndpointOrJob));
  exchange.responder.send(json_response(why_of(state, exchange.caller, job, now())));
  return {};
}

}  // namespace

std::vector<Rule> job_routes() {
  return {
      {"POST", "/v1/jobs", Access::Tenant, post_job},
      {"GET", "/v1/jobs", Access::Tenant, list_jobs},
      {"GET", "/v1/jobs/{job}", Access::Tenant, get_job},
      {"POST", "/v1/jobs/{job}/cancel", Access::Tenant, cancel_job},
      {"POST", "/v1/jobs/{job}/suspend", Access::Tenant, suspend_job},
      {"POST", "/v1/jobs/{job}/resume", Access::Tenant, resume_job},
      {"GET", "/v1/jobs/{job}/logs", Access::Tenant, get_logs},
      {"GET", "/v1/why/{name}", Access::Tenant, get_why},
  };
}

}  // namespace stoker::api
