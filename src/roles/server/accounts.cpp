#include "roles/server/accounts.h"

#include "base/text.h"
#include "core/model/name.h"
#include "platform/os/clock.h"
#include "platform/os/crypto.h"
#include "platform/store/account_store.h"

namespace stoker {
namespace {

// With this many random bits a plain hash is safe to store, and quick to check.
constexpr std::size_t kTokenBytes = 24;

std::string new_token() {
  return "stk_" + random_hex(kTokenBytes);
}

Result<std::string> token_hash_of(const http::Request& request) {
  const auto [scheme, token] = cut(request.header("Authorization").value_or(""), ' ');
  if (to_lower(scheme) != "bearer" || trim(token).empty()) {
    return fail(ErrorCode::Unauthenticated, "this route needs a token; send `Authorization: Bearer TOKEN`");
  }
  return sha256(trim(token));
}

}  // namespace

Result<> Accounts::open(const Path& token_file) {
  callers_ = TRY(store::load_tokens(database_));
  if (TRY(store::load_tenants(database_)).empty()) {
    TRY(add_tenant(std::string(kDefaultTenant)));
  }
  if (callers_.empty() || !path_exists(token_file)) {
    const Tenant tenant = TRY(find_tenant(kDefaultTenant));
    const std::string token = TRY(add_token(Caller{tenant.id, tenant.name, true}));
    TRY(replace_file(token_file, token + "\n", 0600, Sync::Yes));
  }
  on_change_(callers_);
  return {};
}

Result<Tenant> Accounts::add_tenant(const std::string& name) {
  TRY(check_tenant_name(name));
  return store::add_tenant(database_, IdSource(random_seed()).next<TenantId>(), name);
}

Result<Tenant> Accounts::find_tenant(std::string_view name) {
  for (Tenant& tenant : TRY(store::load_tenants(database_))) {
    if (tenant.name == name) {
      return std::move(tenant);
    }
  }
  return fail(ErrorCode::NotFound, "there is no tenant named {:?}; create it first", name);
}

Result<std::string> Accounts::add_token(const std::string& tenant_name) {
  const Tenant tenant = TRY(find_tenant(tenant_name));
  return add_token(Caller{tenant.id, tenant.name, false});
}

Result<std::string> Accounts::add_token(const Caller& caller) {
  std::string token = new_token();
  const std::string hash = sha256(token);
  TRY(store::add_token(database_, hash, caller, now()));
  callers_.emplace(hash, caller);
  on_change_(callers_);
  return token;
}

std::string Accounts::add_node_credential(NodeId node) {
  std::string token = new_token();
  nodes_.emplace(sha256(token), node);
  return token;
}

Result<Caller> Accounts::caller_of(const http::Request& request) const {
  const auto caller = callers_.find(TRY(token_hash_of(request)));
  if (caller == callers_.end()) {
    return fail(ErrorCode::Unauthenticated,
                "this server does not know the token; the administrator's is admin.token in its data folder");
  }
  return caller->second;
}

Result<NodeId> Accounts::node_of(const http::Request& request) const {
  const auto node = nodes_.find(TRY(token_hash_of(request)));
  if (node == nodes_.end()) {
    return fail(ErrorCode::Unauthenticated, "this route needs a node's credential");
  }
  return node->second;
}

}  // namespace stoker
