#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "roles/gateway/endpoint.h"
#include "roles/gateway/gateway.h"

namespace stoker::gateway {

// A connection's last good Authorization header, which saves hashing it for each call.
struct Credential {
  std::string header;
  const Caller* caller = nullptr;
  std::uint64_t generation = 0;  // of the tokens; `caller` is valid while it is current
};

struct Destination {
  std::shared_ptr<Endpoint> endpoint;
  std::string_view prefix;  // /TENANT/ENDPOINT
  std::string_view path;    // what follows it, or a slash
};

// What the server has told the gateway: tokens, routes, and why replicas ended.
class Directory {
 public:
  static constexpr std::size_t kMaxCauses = 1024;

  Directory(http::Poller& poller, Gateway::Wiring wiring) : poller_(poller), wiring_(std::move(wiring)) {}

  const Gateway::Wiring& wiring() const { return wiring_; }

  void set_tokens(std::unordered_map<std::string, Caller> callers);
  Result<const Caller*> authenticate(std::optional<std::string_view> header, Credential& last) const;

  void set_route(Route route);
  void remove_route(EndpointId id);
  Result<Destination> find(const Caller& caller, std::string_view path) const;

  void replica_ended(ReplicaId replica, std::string cause);
  const std::string* cause_of(ReplicaId replica) const;
  // Each of these is woken whenever a replica ends.
  std::unordered_set<http::Actor*>& awaiting_cause() { return awaiting_cause_; }

  // A call notes the count before it connects, and later asks whether its node has vanished since.
  void node_vanished(NodeId node) { last_vanishing_[node] = ++vanishings_; }
  std::uint64_t vanishings() const { return vanishings_; }
  bool has_vanished(NodeId node, std::uint64_t since) const;

 private:
  using ByName = std::map<std::string, std::shared_ptr<Endpoint>, std::less<>>;

  void forget_name(const Endpoint& endpoint);

  http::Poller& poller_;
  Gateway::Wiring wiring_;
  std::unordered_map<std::string, Caller> callers_;
  std::uint64_t generation_ = 1;
  std::unordered_map<EndpointId, std::shared_ptr<Endpoint>> endpoints_;
  std::unordered_map<TenantId, ByName> names_;
  std::deque<std::pair<ReplicaId, std::string>> causes_;  // newest first
  std::unordered_set<http::Actor*> awaiting_cause_;
  std::uint64_t vanishings_ = 0;
  std::unordered_map<NodeId, std::uint64_t> last_vanishing_;
};

}  // namespace stoker::gateway
