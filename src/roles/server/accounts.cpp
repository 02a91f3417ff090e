#include "roles/server/accounts.h"

#include <algorithm>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/os/clock.h"
#include "platform/os/crypto.h"
#include "platform/store/account_store.h"

namespace stoker {
namespace {

// With this many random bits a plain hash is safe to store, and quick to check.
constexpr std::size_t kTokenBytes = 24;
// So that whoever comes late with a join token is told that it has expired.
constexpr Duration kExpiredJoinTokenKept = 7 * 24h;

std::string new_secret(std::string_view prefix) {
  return fmt::format("{}_{}", prefix, random_hex(kTokenBytes));
}

Result<std::string> token_hash_of(const http::Request& request) {
  const auto [scheme, token] = cut(request.header("Authorization").value_or(""), ' ');
  if (to_lower(scheme) != "bearer" || trim(token).empty()) {
    return fail(ErrorCode::Unauthenticated, "this route needs a token; send `Authorization: Bearer TOKEN`");
  }
  return sha256(trim(token));
}

Result<Tenant> default_tenant(Accounts& accounts, Database& database) {
  for (Tenant& tenant : TRY(store::load_tenants(database))) {
    if (tenant.name == kDefaultTenant) {
      return std::move(tenant);
    }
  }
  return accounts.add_tenant(std::string(kDefaultTenant), {});
}

}  // namespace

Result<> Accounts::open(const Path& token_file) {
  for (store::Token& token : TRY(store::load_tokens(database_))) {
    callers_.emplace(std::move(token.hash), std::move(token.caller));
  }
  for (const store::NodeCredential& credential : TRY(store::load_node_credentials(database_))) {
    remember_node(credential.hash, credential.node, credential.name);
  }
  const Tenant tenant = TRY(default_tenant(*this, database_));
  if (!callers_.contains(sha256(trim(read_file(token_file).value_or(""))))) {
    const api::NewToken made = TRY(add_token({tenant.id, tenant.name, true}));
    TRY(replace_file(token_file, made.token + "\n", 0600, Sync::Yes));
  }
  on_change_(callers_);
  return {};
}

Result<Tenant> Accounts::add_tenant(const std::string& name, const TenantPolicy& policy) {
  return store::add_tenant(database_, IdSource(random_seed()).next<TenantId>(), name, policy);
}

Result<> Accounts::remove_tenant(TenantId tenant) {
  TRY(store::remove_tenant(database_, tenant, now()));
  std::erase_if(callers_, [&](const auto& entry) { return entry.second.tenant == tenant; });
  on_change_(callers_);
  return {};
}

Result<api::NewToken> Accounts::add_token(const Caller& caller) {
  if (callers_.size() >= kMaxTokens && !caller.administrator) {
    return fail(ErrorCode::Conflict, "there are {} tokens, which is the limit; revoke some", kMaxTokens);
  }
  api::NewToken made{new_secret("stk"), IdSource(random_seed()).next<api::TokenId>(), caller.tenant_name};
  const std::string hash = sha256(made.token);
  TRY(store::add_token(database_, {made.id, hash, caller, now()}));
  callers_.emplace(hash, caller);
  on_change_(callers_);
  return made;
}

Result<> Accounts::revoke_token(std::string_view id_or_hash) {
  const std::vector<store::Token> tokens = TRY(store::load_tokens(database_));
  const auto token = std::ranges::find_if(tokens, [&](const store::Token& each) {
    return each.id.text() == id_or_hash || each.hash == id_or_hash;
  });
  if (token == tokens.end()) {
    return fail(ErrorCode::NotFound, "there is no such token; `stoker token list` shows their ids");
  }
  const auto is_administrator = [](const store::Token& each) { return each.caller.administrator; };
  if (is_administrator(*token) && std::ranges::count_if(tokens, is_administrator) == 1) {
    return fail(ErrorCode::Conflict,
                "this is the only administrator's token. To replace it, delete admin.token from the server's "
                "data folder, restart the server, and revoke it with the new one");
  }
  TRY(store::remove_token(database_, token->id));
  callers_.erase(token->hash);
  on_change_(callers_);
  return {};
}

Result<api::JoinToken> Accounts::add_join_token(Duration life) {
  api::JoinToken made{new_secret("stkjoin"), now() + life};
  TRY(store::add_join_token(database_, sha256(made.token), made.expires, now() - kExpiredJoinTokenKept));
  return made;
}

Result<> Accounts::check_join_token(const http::Request& request) const {
  constexpr std::string_view kAdvice = "have the administrator make one with `stoker node join-token`";
  const std::string hash = TRY(token_hash_of(request));
  if (callers_.contains(hash)) {
    return fail(ErrorCode::Unauthenticated, "this is a tenant's token, not a join token; {}", kAdvice);
  }
  const std::optional<Time> expires = TRY(store::join_token_expiry(database_, hash));
  if (!expires) {
    return fail(ErrorCode::Unauthenticated, "this server does not know the join token; {}", kAdvice);
  }
  if (const Duration since = now() - *expires; since >= Duration::zero()) {
    return fail(ErrorCode::Unauthenticated, "the join token expired {} ago; {}", to_rough_text(since),
                kAdvice);
  }
  return {};
}

Result<std::string> Accounts::add_node(NodeId node, const std::string& name) {
  if (node_names_.size() >= kMaxNodes && !node_names_.contains(node)) {
    return fail(ErrorCode::Conflict, "the cluster has {} nodes, which is the limit", kMaxNodes);
  }
  std::string credential = new_secret("stknode");
  const std::string hash = sha256(credential);
  TRY(store::set_node_credential(database_, {hash, node, name}, now()));
  std::erase_if(nodes_, [&](const auto& entry) { return entry.second == node; });
  remember_node(hash, node, name);
  return credential;
}

Result<std::string> Accounts::add_own_node(NodeId node, const std::string& name) {
  for (const auto& [other, taken] : node_names_) {
    if (taken == name && other != node) {
      return fail(ErrorCode::Conflict, "a node named {} has joined this server; give this one another --name",
                  name);
    }
  }
  std::string credential = new_secret("stknode");
  remember_node(sha256(credential), node, name);
  own_node_ = node;
  return credential;
}

void Accounts::remember_node(const std::string& hash, NodeId node, const std::string& name) {
  nodes_.emplace(hash, node);
  node_names_[node] = name;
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
    return fail(ErrorCode::Unauthenticated,
                "this server knows no node with that credential; start the agent with --token, and a token "
                "from `stoker node join-token`");
  }
  return node->second;
}

}  // namespace stoker
