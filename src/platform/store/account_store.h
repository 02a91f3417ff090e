#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/model/tenant.h"
#include "platform/store/database.h"

// Tenants and their tokens. Only a token's hash ever comes here.
namespace stoker::store {

Result<Tenant> add_tenant(Database& database, TenantId id, const std::string& name);
Result<std::vector<Tenant>> load_tenants(Database& database);

Result<> add_token(Database& database, const std::string& hash, const Caller& caller, Time now);
Result<std::unordered_map<std::string, Caller>> load_tokens(Database& database);

}  // namespace stoker::store
