#include "protocol/admin_api.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "base/unit_text.h"
#include "core/model/gpu.h"
#include "core/model/name.h"
#include "protocol/fields.h"
#include "protocol/suggestion.h"

namespace stoker::api {
namespace {

using doc::field;
using doc::Fields;
using doc::Format;
using doc::Input;
using doc::Value;
using ByModel = std::map<std::string, MilliGpu>;

constexpr MilliGpu kMaxGpus = kWholeGpu * 10'000'000;
constexpr double kLeastRatio = 0.001;
constexpr double kGreatestRatio = 1'000'000;
constexpr std::size_t kMaxModelsPerTenant = 64;
constexpr std::size_t kMaxTopologyLabels = 8;
constexpr std::size_t kMaxLabelKeyLength = 256;
constexpr Duration kMaxMinRunTime = 7 * 24h;
constexpr Duration kMaxHalfLife = 365 * 24h;

Result<> check_word(std::string_view text, std::string_view what, std::string_view marks, std::size_t most) {
  const auto is_alphanumeric = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0;
  };
  const auto is_allowed = [&](char letter) { return is_alphanumeric(letter) || marks.contains(letter); };
  if (text.size() > most || !std::ranges::any_of(text, is_alphanumeric) ||
      !std::ranges::all_of(text, is_allowed)) {
    return fail(ErrorCode::InvalidInput, "{} is not {}; use up to {} letters, digits and {}", quote(text),
                what, most, fmt::join(marks, " "));
  }
  return {};
}

Format<MilliGpu> gpus() {
  const auto read = [](const Input& input) -> Result<MilliGpu> {
    const std::string text = TRY(input.text());
    const Result<MilliGpu> amount = parse_gpus(text);
    if (!amount || *amount > kMaxGpus) {
      return input.refuse("{} is not a number of GPUs; use 0 to {}, with at most three decimals, or none",
                          quote(text), to_text(kMaxGpus));
    }
    return *amount;
  };
  return {read, [](MilliGpu amount) { return doc::literal(to_text(amount)); }};
}

bool is_none(const Input& input) {
  return input.value.kind == doc::Kind::Null || doc::is_word(input, "none");
}

Format<MilliGpu> quota() {
  return {[](const Input& input) { return is_none(input) ? MilliGpu{} : gpus().read(input); }, gpus().write};
}

Format<std::optional<MilliGpu>> limit() {
  return {doc::maybe(gpus(), "none").read, doc::maybe(gpus()).write};
}

// Reading changes only the models that are named.
Format<ByModel> by_model(const ByModel& present) {
  const auto read = [present](const Input& input) -> Result<ByModel> {
    ByModel amounts = present;
    for (const Input& item : TRY(input.items(doc::Kind::Mapping))) {
      const std::string& model = item.value.key;
      TRY(item.blame(check_gpu_model_name(model)));
      std::erase_if(amounts, [&](const auto& entry) { return to_lower(entry.first) == to_lower(model); });
      if (!is_none(item)) {
        amounts[model] = TRY(gpus().read(item));
      }
      if (amounts.size() > kMaxModelsPerTenant) {
        return input.refuse("the limit is {} models; set some to none", kMaxModelsPerTenant);
      }
    }
    return amounts;
  };
  const auto write = [](const ByModel& amounts) {
    Value written = doc::mapping();
    for (const auto& [model, amount] : amounts) {
      written.add(model, gpus().write(amount));
    }
    return written;
  };
  return {read, write};
}

Format<double> ratio() {
  const auto read = [](const Input& input) -> Result<double> {
    const std::string text(trim(TRY(input.text())));
    double number = 0;
    const char* end = text.data() + text.size();
    const bool is_number = std::from_chars(text.data(), end, number).ptr == end;
    if (is_number && number >= kLeastRatio && number <= kGreatestRatio) {
      return number;
    }
    return input.refuse("expected a number from {} to {}, but found {}", kLeastRatio, kGreatestRatio,
                        quote(text));
  };
  return {read, [](double number) { return doc::literal(fmt::format("{}", number)); }};
}

Format<PoolStrategy> strategy() {
  const auto read = [](const Input& input) -> Result<PoolStrategy> {
    if (!doc::is_word(input, "pack") && !doc::is_word(input, "spread")) {
      return input.refuse("expected pack or spread, but found {}", quote(input.value.text));
    }
    return doc::is_word(input, "pack") ? PoolStrategy::Pack : PoolStrategy::Spread;
  };
  return {read,
          [](PoolStrategy chosen) { return doc::text(chosen == PoolStrategy::Pack ? "pack" : "spread"); }};
}

Format<std::vector<std::string>> topology_labels() {
  const Format<std::vector<std::string>> keys = doc::one_or_more(doc::checked_text(check_node_label_key));
  const auto read = [keys](const Input& input) -> Result<std::vector<std::string>> {
    std::vector<std::string> labels = TRY(keys.read(input));
    if (labels.size() > kMaxTopologyLabels) {
      return input.refuse("the limit is {} labels; drop some", kMaxTopologyLabels);
    }
    for (const std::string& label : labels) {
      if (std::ranges::count(labels, label) > 1) {
        return input.refuse("{} is given twice; keep one", label);
      }
    }
    return labels;
  };
  return {read, keys.write};
}

Fields fields_of(TenantPolicy& policy) {
  return {
      field("quota", policy.quota, quota()),
      field("limit", policy.limit, limit()),
      field("model_quotas", policy.model_quotas, by_model(policy.model_quotas)),
      field("model_limits", policy.model_limits, by_model(policy.model_limits)),
      field("weight", policy.weight, ratio()),
      field("host_network", policy.host_network, doc::truth()),
  };
}

Fields fields_of(SchedulerSettings& settings) {
  return {
      field("min_run_time", settings.min_run_time, doc::duration(0s, kMaxMinRunTime)),
      field("half_life", settings.half_life, doc::duration(1s, kMaxHalfLife)),
      field("topology_labels", settings.topology_labels, topology_labels()),
  };
}

Fields fields_of(Pool& pool) {
  return {
      field("strategy", pool.strategy, strategy()),
      field("mix_tenants", pool.mix_tenants, doc::truth()),
      field("change_mig_mode", pool.change_mig_mode, doc::truth()),
  };
}

Fields fields_of(GpuModel& model) {
  return {field("price", model.price, ratio()), field("speed", model.speed, ratio())};
}

Result<> read_body(std::string_view body, const Fields& fields) {
  Value value = TRY(doc::parse_json(trim(body).empty() ? "{}" : body, "").context("the request's body"));
  // Having no limit is written as null, so it must read as that and not as leaving the field out.
  if (Value* given = value.find("limit"); given != nullptr && given->kind == doc::Kind::Null) {
    given->kind = doc::Kind::Scalar;
    given->text = "none";
  }
  return doc::read_fields({value, ""}, fields);
}

template <typename T>
Result<T> changed_fields(T value, std::string_view body) {
  TRY(read_body(body, fields_of(value)));
  return value;
}

Result<> check_policy(const TenantPolicy& policy) {
  constexpr std::string_view kAdvice = "lower the quota or raise the limit";
  if (policy.limit && policy.quota > *policy.limit) {
    return fail(ErrorCode::InvalidInput, "quota: {} is above the limit of {}; {}", to_text(policy.quota),
                to_text(*policy.limit), kAdvice);
  }
  if (policy.limit && whole_quota(policy) > *policy.limit) {
    return fail(ErrorCode::InvalidInput,
                "model_quotas: they add up to {}, which is above the limit of {}; {}",
                to_text(whole_quota(policy)), to_text(*policy.limit), kAdvice);
  }
  for (const auto& [family, most] : policy.model_limits) {
    MilliGpu guaranteed;
    for (const auto& [model, amount] : policy.model_quotas) {
      guaranteed += model_matches(family, model) ? amount : MilliGpu{};
      if (guaranteed > most) {
        return fail(ErrorCode::InvalidInput,
                    "model_quotas.{}: a quota of {} is above the limit of {} for {}; {}", model,
                    to_text(guaranteed), to_text(most), family, kAdvice);
      }
    }
  }
  return {};
}

template <typename T>
Value named(const std::string& name, T value) {
  Value written = doc::write_fields(fields_of(value));
  written.add("name", doc::text(name));
  std::ranges::rotate(written.items, written.items.end() - 1);
  return written;
}

void add_warnings(Value& written, const std::vector<std::string>& warnings) {
  if (!warnings.empty()) {
    written.add("warnings", doc::list_of(doc::checked_text()).write(warnings));
  }
}

Value count(int number) {
  return doc::literal(std::to_string(number));
}

}  // namespace

Result<Tenant> read_new_tenant(std::string_view body) {
  Tenant tenant;
  Fields fields = fields_of(tenant.policy);
  fields.push_back(field("name", tenant.name, doc::checked_text()));
  TRY(read_body(body, fields));
  TRY(check_tenant_name(tenant.name).context("name"));
  TRY(check_policy(tenant.policy));
  return tenant;
}

Result<std::string> read_token_request(std::string_view body) {
  std::string tenant;
  TRY(read_body(body, {field("tenant", tenant, doc::checked_text())}));
  if (tenant.empty()) {
    return fail(ErrorCode::InvalidInput, "tenant: it is missing; name the tenant that the token acts for");
  }
  return tenant;
}

Result<Duration> read_join_token_request(std::string_view body) {
  Duration life = kDefaultJoinTokenLife;
  TRY(read_body(body, {field("ttl", life, doc::duration(1s, kMaxJoinTokenLife))}));
  return life;
}

Result<TenantPolicy> changed(TenantPolicy policy, std::string_view body) {
  policy = TRY(changed_fields(policy, body));
  TRY(check_policy(policy));
  return policy;
}

Result<SchedulerSettings> changed(SchedulerSettings settings, std::string_view body) {
  return changed_fields(std::move(settings), body);
}

Result<Pool> changed(Pool pool, std::string_view body) {
  return changed_fields(pool, body);
}

Result<GpuModel> changed(GpuModel model, std::string_view body) {
  return changed_fields(model, body);
}

std::string write_view(const TenantView& tenant) {
  Value written = named(tenant.name, tenant.policy);
  written.add("allocated", gpus().write(tenant.allocated));
  written.add("waiting", gpus().write(tenant.waiting));
  written.add("fair_share", gpus().write(tenant.fair_share));
  add_warnings(written, tenant.warnings);
  return doc::write_json(written);
}

std::string write_view(const PoolView& pool) {
  Value written = named(pool.name, pool.pool);
  written.add("nodes", count(pool.nodes));
  written.add("gpus", count(pool.gpus));
  add_warnings(written, pool.warnings);
  return doc::write_json(written);
}

std::string write_view(const GpuModelView& model) {
  Value written = named(model.name, model.model);
  written.add("gpus", count(model.gpus));
  return doc::write_json(written);
}

std::string write_view(const SchedulerSettings& settings) {
  SchedulerSettings copy = settings;
  return doc::write_json(doc::write_fields(fields_of(copy)));
}

MilliGpu whole_quota(const TenantPolicy& policy) {
  MilliGpu by_models;
  for (const auto& [model, amount] : policy.model_quotas) {
    by_models += amount;
  }
  return std::max(policy.quota, by_models);
}

Result<> check_gpu_model_name(std::string_view name) {
  return check_word(name, "a GPU model", "-_.", kMaxNameLength);
}

Result<> check_node_name(std::string_view name) {
  constexpr std::size_t kMaxHostNameLength = 253;
  return check_word(name, "a node's name", "-_.", kMaxHostNameLength);
}

Result<> check_node_label_key(std::string_view key) {
  return check_word(key, "a label's key", "-_./", kMaxLabelKeyLength);
}

}  // namespace stoker::api
