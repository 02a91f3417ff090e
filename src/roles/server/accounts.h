#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "core/model/tenant.h"
#include "platform/http/server.h"
#include "platform/store/database.h"
#include "protocol/admin_api.h"

namespace stoker {

using Callers = std::unordered_map<std::string, Caller>;  // by the token's hash

// Who may call: tenants by their tokens, and nodes by credentials that are good for nothing else.
class Accounts {
 public:
  static constexpr std::size_t kMaxTokens = 100'000;
  static constexpr std::size_t kMaxNodes = 20'000;

  Accounts(Database& database, std::function<void(Callers)> on_change)
      : database_(database), on_change_(std::move(on_change)) {}

  // On a first start, makes the default tenant and writes the administrator's token to `token_file`. It
  // writes a new one whenever that file has no valid token, so that whoever owns the machine can get back in.
  Result<> open(const Path& token_file);

  Result<Tenant> add_tenant(const std::string& name, const TenantPolicy& policy);
  Result<> remove_tenant(TenantId tenant);

  Result<api::NewToken> add_token(const Caller& caller);
  Result<> revoke_token(std::string_view id_or_hash);

  Result<api::JoinToken> add_join_token(Duration life);
  Result<> check_join_token(const http::Request& request) const;

  // Gives the node a credential, which replaces any that it had.
  Result<std::string> add_node(NodeId node, const std::string& name);
  // For the node in the server's own process. This credential lasts until the server stops.
  Result<std::string> add_own_node(NodeId node, const std::string& name);
  std::optional<NodeId> own_node() const { return own_node_; }
  const std::map<NodeId, std::string>& node_names() const { return node_names_; }

  Result<Caller> caller_of(const http::Request& request) const;
  Result<NodeId> node_of(const http::Request& request) const;

 private:
  void remember_node(const std::string& hash, NodeId node, const std::string& name);

  Database& database_;
  std::function<void(Callers)> on_change_;
  Callers callers_;
  std::unordered_map<std::string, NodeId> nodes_;  // by the credential's hash
  std::map<NodeId, std::string> node_names_;
  std::optional<NodeId> own_node_;
};

}  // namespace stoker
