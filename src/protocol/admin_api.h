#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "core/model/settings.h"
#include "core/model/tenant.h"

// The bodies of the routes that administer a cluster.
namespace stoker::api {

constexpr Duration kDefaultJoinTokenLife = 1h;
constexpr Duration kMaxJoinTokenLife = 7 * 24h;

// These take to_json and from_json.

using TokenId = Id<struct TokenTag>;

struct TokenView {
  TokenId id;
  std::string tenant;
  bool administrator = false;
  Time created;
};

struct NewToken {
  std::string token;
  TokenId id;
  std::string tenant;
};

struct JoinToken {
  std::string token;
  Time expires;
};

// Tells an agent that it has found a server that it can work with.
struct Greeting {
  std::string protocol;
  std::string version;
};

// What a node gets for a join token, and keeps.
struct Membership {
  std::string name;
  std::string credential;
};

// The rest are what people write, so amounts are as in a spec: 0.5 GPUs, "90s". An unknown field is refused,
// and every refusal names its field. The `changed` functions keep whatever the body leaves out.

struct TenantView {
  std::string name;
  TenantPolicy policy;
  MilliGpu allocated;
  MilliGpu waiting;
  MilliGpu fair_share;
  std::vector<std::string> warnings;  // only in the answer to a change
};

struct PoolView {
  std::string name;
  Pool pool;
  int nodes = 0;
  int gpus = 0;
  std::vector<std::string> warnings;  // only in the answer to a change
};

struct GpuModelView {
  std::string name;
  GpuModel model;
  int gpus = 0;  // in the cluster
};

Result<Tenant> read_new_tenant(std::string_view body);
Result<std::string> read_token_request(std::string_view body);  // the tenant's name
Result<Duration> read_join_token_request(std::string_view body);

Result<TenantPolicy> changed(TenantPolicy policy, std::string_view body);
Result<SchedulerSettings> changed(SchedulerSettings settings, std::string_view body);
Result<Pool> changed(Pool pool, std::string_view body);
Result<GpuModel> changed(GpuModel model, std::string_view body);

std::string write_view(const TenantView& tenant);
std::string write_view(const PoolView& pool);
std::string write_view(const GpuModelView& model);
std::string write_view(const SchedulerSettings& settings);  // less its pools and models

template <typename View>
std::string write_views(const std::vector<View>& views) {
  std::string items;
  for (const View& view : views) {
    items += (items.empty() ? "" : ",") + write_view(view);
  }
  return "[" + items + "]";
}

// The overall quota, which is never less than the quotas by model together.
MilliGpu whole_quota(const TenantPolicy& policy);

Result<> check_gpu_model_name(std::string_view name);
Result<> check_node_name(std::string_view name);
Result<> check_node_label_key(std::string_view key);

}  // namespace stoker::api
