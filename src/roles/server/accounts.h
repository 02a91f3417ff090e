#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "core/model/tenant.h"
#include "platform/http/server.h"
#include "platform/store/database.h"

namespace stoker {

using Callers = std::unordered_map<std::string, Caller>;  // by the token's hash

// Who may call: tenants by their tokens, and nodes by credentials that are good for nothing else.
class Accounts {
 public:
  Accounts(Database& database, std::function<void(Callers)> on_change)
      : database_(database), on_change_(std::move(on_change)) {}

  // On a first start, makes the default tenant and writes the administrator's token to `token_file`. It
  // writes a new one whenever that file is gone, so that whoever owns the machine can get back in.
  Result<> open(const Path& token_file);

  Result<Tenant> add_tenant(const std::string& name);
  Result<std::string> add_token(const std::string& tenant_name);
  std::string add_node_credential(NodeId node);  // lasts until the server stops

  Result<Caller> caller_of(const http::Request& request) const;
  Result<NodeId> node_of(const http::Request& request) const;

 private:
  Result<Tenant> find_tenant(std::string_view name);
  Result<std::string> add_token(const Caller& caller);

  Database& database_;
  std::function<void(Callers)> on_change_;
  Callers callers_;
  std::unordered_map<std::string, NodeId> nodes_;
};

}  // namespace stoker
