#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/settings.h"
#include "core/model/tenant.h"
#include "platform/store/database.h"
#include "protocol/admin_api.h"

// What an administrator sets up: tenants, who may call, and settings. Of a secret, only its hash comes here.
namespace stoker::store {

Result<Tenant> add_tenant(Database& database, TenantId id, const std::string& name,
                          const TenantPolicy& policy = {});
Result<> set_policy(Database& database, TenantId tenant, const TenantPolicy& policy);
// With its tokens and logs. Its name may be used again, but its number never is.
Result<> remove_tenant(Database& database, TenantId tenant, Time now);
Result<std::vector<Tenant>> load_tenants(Database& database);  // by name

struct Token {
  api::TokenId id;
  std::string hash;
  Caller caller;
  Time created;
};

Result<> add_token(Database& database, const Token& token);
Result<> remove_token(Database& database, api::TokenId id);
Result<std::vector<Token>> load_tokens(Database& database);  // oldest first

// Forgets those that expired before `forget_before`.
Result<> add_join_token(Database& database, const std::string& hash, Time expires, Time forget_before);
Result<std::optional<Time>> join_token_expiry(Database& database, const std::string& hash);

struct NodeCredential {
  std::string hash;
  NodeId node;
  std::string name;
};

// Replaces the one that the node had.
Result<> set_node_credential(Database& database, const NodeCredential& credential, Time now);
Result<std::vector<NodeCredential>> load_node_credentials(Database& database);
Result<bool> has_had_replica(Database& database, NodeId node, TenantId tenant, EndpointId endpoint);

Result<> save_settings(Database& database, const SchedulerSettings& settings);
Result<SchedulerSettings> load_settings(Database& database);

}  // namespace stoker::store
