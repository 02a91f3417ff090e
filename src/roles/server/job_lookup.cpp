#include "roles/server/job_lookup.h"

#include "base/text.h"
#include "platform/store/job_store.h"
#include "protocol/suggestion.h"

namespace stoker::api {
namespace {

constexpr int kJobsSuggestedFrom = 200;
constexpr std::size_t kMaxNamesListed = 10;

Result<std::string> advice(Services& services, TenantId tenant, const std::string& name, Sought sought) {
  const control::State& state = services.control.state();
  if (state.id_of(tenant, name)) {
    return "that is an endpoint";
  }
  std::vector<std::string> names = TRY(store::job_names(services.database, tenant, kJobsSuggestedFrom));
  for (auto named = state.endpoint_names.lower_bound({tenant, ""});
       sought == Sought::EndpointOrJob && named != state.endpoint_names.end() && named->first.first == tenant;
       ++named) {
    names.push_back(named->first.second);
  }
  std::string suggestion = names.empty() ? "" : suggest(name, names);
  const bool helps = suggestion.ends_with('?') || (!names.empty() && names.size() <= kMaxNamesListed);
  if (helps) {
    return suggestion;
  }
  return sought == Sought::Job ? "`stoker job list` shows those there are"
                               : "`stoker endpoint list` and `stoker job list` show those there are";
}

Result<Job> by_id_or_name(Services& services, TenantId tenant, const std::string& text, Sought sought) {
  std::optional<Job> job;
  if (const std::optional<JobId> id = JobId::parse(text)) {
    job = TRY(store::find_job(services.database, tenant, *id));
  }
  if (!job) {
    job = TRY(store::latest_job(services.database, tenant, text));
  }
  if (!job) {
    const std::string next_step = TRY(advice(services, tenant, text, sought));
    return fail(ErrorCode::NotFound, "there is no {} named {}; {}",
                sought == Sought::Job ? "job" : "endpoint or job", quote(text), next_step);
  }
  return *job;
}

Result<Job> element_of(Services& services, const Job& array, std::string_view index_text) {
  if (!array.tally) {
    return fail(ErrorCode::NotFound, "{} is not an array, so it has no element {}", name_of(array),
                quote(index_text));
  }
  const int count = array.spec->array.value().count;
  const std::int64_t index = parse_integer(index_text).value_or(-1);
  if (index < 0 || index >= count) {
    return fail(ErrorCode::NotFound, "{} has elements 0 to {}, and no {}", name_of(array), count - 1,
                quote(index_text));
  }
  if (index >= array.tally->made) {
    return fail(ErrorCode::NotFound, "{}.{} {}; `stoker job get {}` shows the array", name_of(array), index,
                is_final(array.state) ? "never had its turn" : "has not had its turn yet", name_of(array));
  }
  const std::optional<Job> element =
      TRY(store::find_element(services.database, array, static_cast<int>(index)));
  if (!element) {
    return fail(ErrorCode::NotFound, "{}.{} ended too long ago to be kept", name_of(array), index);
  }
  return *element;
}

}  // namespace

Result<Job> find_job(Services& services, TenantId tenant, const std::string& text, Sought sought) {
  const auto [whole, index] = cut(text, '.');
  const Job job = TRY(by_id_or_name(services, tenant, std::string(whole),
                                    whole.size() == text.size() ? sought : Sought::Job));
  return whole.size() == text.size() ? job : element_of(services, job, index);
}

}  // namespace stoker::api
