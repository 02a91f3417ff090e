#include "platform/store/account_store.h"

#include "protocol/json.h"

namespace stoker::store {
namespace {

constexpr std::int64_t kMaxJoinTokens = 10'000;

Result<> write(Database& database, std::string_view sql, std::initializer_list<SqlValue> parameters) {
  return database.transaction(Durability::PowerCut, [&]() -> Result<> {
    TRY(database.run(sql, parameters));
    return {};
  });
}

}  // namespace

Result<Tenant> add_tenant(Database& database, TenantId id, const std::string& name,
                          const TenantPolicy& policy) {
  Tenant tenant{.id = id, .name = name, .policy = policy};
  TRY(database.transaction(Durability::PowerCut, [&]() -> Result<> {
    if (!TRY(database.run("SELECT id FROM tenants WHERE name = $1", {name})).empty()) {
      return fail(ErrorCode::Conflict, "there is already a tenant named {}; pick another name", name);
    }
    tenant.number =
        TRY(database.run("SELECT COALESCE(MAX(number) + 1, 0) FROM tenants"))[0][0].small_number();
    if (tenant.number >= kMaxTenants) {
      return fail(ErrorCode::Conflict, "there have been {} tenants, which used every range of user ids",
                  kMaxTenants);
    }
    TRY(database.run("INSERT INTO tenants (id, name, number, policy_json) VALUES ($1, $2, $3, $4)",
                     {id, name, tenant.number, to_json(policy)}));
    return {};
  }));
  return tenant;
}

Result<> set_policy(Database& database, TenantId tenant, const TenantPolicy& policy) {
  return write(database, "UPDATE tenants SET policy_json = $1 WHERE id = $2", {to_json(policy), tenant});
}

Result<> remove_tenant(Database& database, TenantId tenant, Time now) {
  return database.transaction(Durability::PowerCut, [&]() -> Result<> {
    TRY(database.run("DELETE FROM tokens WHERE tenant_id = $1", {tenant}));
    TRY(database.run("DELETE FROM recent_use WHERE tenant_id = $1", {tenant}));
    TRY(database.run("DELETE FROM logs WHERE tenant_id = $1", {tenant}));
    TRY(database.run("DELETE FROM jobs WHERE tenant_id = $1", {tenant}));  // with their runs and workers
    // No valid name has a slash.
    TRY(database.run("UPDATE tenants SET deleted = $1, name = name || $2 WHERE id = $3",
                     {now, "/" + tenant.text(), tenant}));
    return {};
  });
}

Result<std::vector<Tenant>> load_tenants(Database& database) {
  constexpr std::string_view kQuery =
      "SELECT id, name, number, policy_json FROM tenants WHERE deleted IS NULL ORDER BY name";
  std::vector<Tenant> tenants;
  for (const Row& row : TRY(database.run(kQuery))) {
    TenantPolicy policy = TRY(from_json<TenantPolicy>(row[3].text()).context("a tenant's stored policy"));
    tenants.push_back({{row[0].number()}, row[1].text(), row[2].small_number(), std::move(policy)});
  }
  return tenants;
}

Result<> add_token(Database& database, const Token& token) {
  return write(database,
               "INSERT INTO tokens (id, hash, tenant_id, administrator, created) VALUES ($1, $2, $3, $4, $5)",
               {token.id, token.hash, token.caller.tenant, token.caller.administrator, token.created});
}

Result<> remove_token(Database& database, api::TokenId id) {
  return write(database, "DELETE FROM tokens WHERE id = $1", {id});
}

Result<std::vector<Token>> load_tokens(Database& database) {
  constexpr std::string_view kQuery =
      "SELECT tokens.id, hash, tenant_id, name, administrator, created FROM tokens "
      "JOIN tenants ON tenants.id = tenant_id ORDER BY created";
  std::vector<Token> tokens;
  for (const Row& row : TRY(database.run(kQuery))) {
    Caller caller{{row[2].number()}, row[3].text(), row[4].number() != 0};
    tokens.push_back({{row[0].number()}, row[1].text(), std::move(caller), row[5].time()});
  }
  return tokens;
}

Result<> add_join_token(Database& database, const std::string& hash, Time expires, Time forget_before) {
  return database.transaction(Durability::PowerCut, [&]() -> Result<> {
    TRY(database.run("DELETE FROM join_tokens WHERE expires < $1", {forget_before}));
    if (TRY(database.run("SELECT COUNT(*) FROM join_tokens"))[0][0].number() >= kMaxJoinTokens) {
      return fail(ErrorCode::Overloaded, "there are {} recent join tokens; use one for several nodes",
                  kMaxJoinTokens);
    }
    TRY(database.run("INSERT INTO join_tokens (hash, expires) VALUES ($1, $2)", {hash, expires}));
    return {};
  });
}

Result<std::optional<Time>> join_token_expiry(Database& database, const std::string& hash) {
  const std::vector<Row> rows = TRY(database.run("SELECT expires FROM join_tokens WHERE hash = $1", {hash}));
  return rows.empty() ? std::nullopt : std::optional(rows[0][0].time());
}

Result<> set_node_credential(Database& database, const NodeCredential& credential, Time now) {
  return write(database,
               "INSERT INTO node_credentials (hash, node_id, name, created) VALUES ($1, $2, $3, $4) "
               "ON CONFLICT (node_id) DO UPDATE SET hash = excluded.hash, name = excluded.name",
               {credential.hash, credential.node, credential.name, now});
}

Result<std::vector<NodeCredential>> load_node_credentials(Database& database) {
  std::vector<NodeCredential> credentials;
  for (const Row& row : TRY(database.run("SELECT hash, node_id, name FROM node_credentials"))) {
    credentials.push_back({row[0].text(), {row[1].number()}, row[2].text()});
  }
  return credentials;
}

Result<bool> has_had_replica(Database& database, NodeId node, TenantId tenant, EndpointId endpoint) {
  constexpr std::string_view kQuery =
      "SELECT id FROM replicas WHERE tenant_id = $1 AND endpoint_id = $2 AND node_id = $3 LIMIT 1";
  return !TRY(database.run(kQuery, {tenant, endpoint, node})).empty();
}

Result<> save_settings(Database& database, const SchedulerSettings& settings) {
  return write(database,
               "INSERT INTO settings (name, value_json) VALUES ('scheduler', $1) "
               "ON CONFLICT (name) DO UPDATE SET value_json = excluded.value_json",
               {to_json(settings)});
}

Result<SchedulerSettings> load_settings(Database& database) {
  const std::vector<Row> rows = TRY(database.run("SELECT value_json FROM settings WHERE name = 'scheduler'"));
  if (rows.empty()) {
    return SchedulerSettings{};
  }
  return from_json<SchedulerSettings>(rows[0][0].text()).context("the stored settings");
}

}  // namespace stoker::store
