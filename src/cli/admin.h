#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

// The commands that administer a cluster. The server checks their values, and names the field of a bad one.
namespace stoker::cli {

// A pair of flags, such as --host-network and --no-host-network. Either may be given =true or =false.
struct Switch {
  std::optional<bool> on;
  std::optional<bool> off;
};

struct NamedOptions {
  std::string name;
  bool json = false;
};

struct TenantOptions : NamedOptions {
  std::vector<std::string> quotas;  // N or MODEL=N
  std::vector<std::string> limits;
  std::optional<std::string> weight;
  Switch host_network;
};

struct TokenOptions : NamedOptions {
  std::optional<std::string> tenant;
};

struct JoinTokenOptions : NamedOptions {
  std::optional<std::string> life;
};

struct PoolOptions : NamedOptions {
  std::optional<std::string> strategy;
  Switch mix_tenants;
  Switch change_mig_mode;
};

struct QuarantineOptions : NamedOptions {
  std::optional<std::string> reason;
};

struct InjectOptions : NamedOptions {
  std::optional<std::string> xid;
  std::optional<std::string> fault;
};

struct GpuModelOptions : NamedOptions {
  std::optional<std::string> price;
  std::optional<std::string> speed;
};

struct SchedulerOptions : NamedOptions {
  std::optional<std::string> min_run_time;
  std::optional<std::string> half_life;
  std::optional<std::string> topology_labels;  // joined by commas
};

Result<> run_tenant_create(const TenantOptions& options);
Result<> run_tenant_set(const TenantOptions& options);
Result<> run_tenant_list(const NamedOptions& options);
Result<> run_tenant_delete(const NamedOptions& options);

Result<> run_token_create(const TokenOptions& options);
Result<> run_token_list(const TokenOptions& options);
Result<> run_token_revoke(const NamedOptions& options);

Result<> run_node_list(const NamedOptions& options);
Result<> run_node_get(const NamedOptions& options);
Result<> run_node_join_token(const JoinTokenOptions& options);

Result<> run_gpu_list(const NamedOptions& options);
Result<> run_gpu_get(const NamedOptions& options);
Result<> run_gpu_quarantine(const QuarantineOptions& options);
Result<> run_gpu_release(const NamedOptions& options);
Result<> run_gpu_inject(const InjectOptions& options);

Result<> run_pool_list(const NamedOptions& options);
Result<> run_pool_set(const PoolOptions& options);
Result<> run_gpu_models(const NamedOptions& options);
Result<> run_gpu_set(const GpuModelOptions& options);
Result<> run_scheduler_get(const NamedOptions& options);
Result<> run_scheduler_set(const SchedulerOptions& options);

}  // namespace stoker::cli
