#include "platform/store/account_store.h"

namespace stoker::store {

Result<Tenant> add_tenant(Database& database, TenantId id, const std::string& name) {
  Tenant tenant{id, name};
  TRY(database.transaction(Durability::PowerCut, [&]() -> Result<> {
    if (!TRY(database.run("SELECT id FROM tenants WHERE name = $1", {name})).empty()) {
      return fail(ErrorCode::Conflict, "there is already a tenant named {}; pick another name", name);
    }
    tenant.number =
        TRY(database.run("SELECT COALESCE(MAX(number) + 1, 0) FROM tenants"))[0][0].small_number();
    if (tenant.number >= kMaxTenants) {
      return fail(ErrorCode::Conflict, "there are {} tenants, which use every range of user ids",
                  kMaxTenants);
    }
    TRY(database.run("INSERT INTO tenants (id, name, number) VALUES ($1, $2, $3)",
                     {id, name, tenant.number}));
    return {};
  }));
  return tenant;
}

Result<std::vector<Tenant>> load_tenants(Database& database) {
  std::vector<Tenant> tenants;
  for (const Row& row : TRY(database.run("SELECT id, name, number FROM tenants ORDER BY name"))) {
    tenants.push_back({{row[0].number()}, row[1].text(), row[2].small_number()});
  }
  return tenants;
}

Result<> add_token(Database& database, const std::string& hash, const Caller& caller, Time now) {
  return database.transaction(Durability::PowerCut, [&]() -> Result<> {
    TRY(database.run("INSERT INTO tokens (hash, tenant_id, administrator, created) VALUES ($1, $2, $3, $4)",
                     {hash, caller.tenant, caller.administrator, now}));
    return {};
  });
}

Result<std::unordered_map<std::string, Caller>> load_tokens(Database& database) {
  constexpr std::string_view kQuery =
      "SELECT hash, tenant_id, name, administrator FROM tokens JOIN tenants ON tenants.id = tenant_id";
  std::unordered_map<std::string, Caller> callers;
  for (const Row& row : TRY(database.run(kQuery))) {
    callers[row[0].text()] = {{row[1].number()}, row[2].text(), row[3].number() != 0};
  }
  return callers;
}

}  // namespace stoker::store
