#include "roles/gateway/directory.h"

#include <algorithm>

#include "base/text.h"
#include "core/model/name.h"
#include "platform/http/head.h"
#include "platform/os/crypto.h"

namespace stoker::gateway {
namespace {

// In constant time: behind a proxy, one connection carries many callers' tokens.
bool same_secret(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) {
    return false;
  }
  unsigned char difference = 0;
  for (std::size_t index = 0; index < left.size(); ++index) {
    difference |= static_cast<unsigned char>(left[index] ^ right[index]);
  }
  return difference == 0;
}

}  // namespace

void Directory::set_tokens(std::unordered_map<std::string, Caller> callers) {
  callers_ = std::move(callers);
  ++generation_;
}

Result<const Caller*> Directory::authenticate(std::optional<std::string_view> header,
                                              Credential& last) const {
  if (header && last.generation == generation_ && same_secret(*header, last.header)) {
    return last.caller;
  }
  const auto [scheme, token] = cut(header.value_or(""), ' ');
  if (!http::equal_ignoring_case(scheme, "Bearer")) {
    return fail(ErrorCode::Unauthenticated, "the call has no token; send `Authorization: Bearer TOKEN`");
  }
  const auto found = callers_.find(sha256(trim(token)));
  if (found == callers_.end()) {
    return fail(ErrorCode::Unauthenticated,
                "the token is not valid; use the one in the server's admin.token, or ask its administrator");
  }
  last = {std::string(*header), &found->second, generation_};
  return last.caller;
}

void Directory::set_route(Route route) {
  std::shared_ptr<Endpoint>& endpoint = endpoints_[route.endpoint];
  if (endpoint) {
    forget_name(*endpoint);
  } else {
    endpoint = std::make_shared<Endpoint>(poller_, wiring_.report);
  }
  names_[route.tenant][route.name] = endpoint;
  endpoint->set_route(std::move(route));
}

void Directory::remove_route(EndpointId id) {
  if (const auto removed = endpoints_.extract(id)) {
    forget_name(*removed.mapped());
    removed.mapped()->remove();
  }
}

// A newer endpoint may have taken the name already.
void Directory::forget_name(const Endpoint& endpoint) {
  ByName& names = names_[endpoint.route().tenant];
  const auto found = names.find(endpoint.route().name);
  if (found != names.end() && found->second.get() == &endpoint) {
    names.erase(found);
  }
}

Result<Destination> Directory::find(const Caller& caller, std::string_view path) const {
  const auto [tenant, rest] = cut(path.substr(1), '/');
  const std::string_view name = cut(rest, '/').first;
  if (tenant != caller.tenant_name || name.empty()) {
    return fail(ErrorCode::NotFound, "nothing is at {:?}; this token's endpoints are at /{}/ENDPOINT",
                path.substr(0, 2 * kMaxNameLength + 2), caller.tenant_name);
  }
  if (const auto names = names_.find(caller.tenant); names != names_.end()) {
    if (const auto found = names->second.find(name); found != names->second.end()) {
      const std::string_view prefix = path.substr(0, tenant.size() + name.size() + 2);
      return Destination{found->second, prefix, path == prefix ? "/" : path.substr(prefix.size())};
    }
  }
  return fail(ErrorCode::NotFound, "there is no endpoint {:?}; `stoker endpoint list` shows those that exist",
              name.substr(0, kMaxNameLength + 1));
}

void Directory::replica_ended(ReplicaId replica, std::string cause) {
  causes_.emplace_front(replica, std::move(cause));
  causes_.resize(std::min(causes_.size(), kMaxCauses));
  for (const auto& [id, endpoint] : endpoints_) {
    endpoint->replica_ended(replica);
  }
  for (http::Actor* call : awaiting_cause_) {
    call->wake();
  }
}

bool Directory::has_vanished(NodeId node, std::uint64_t since) const {
  const auto last = last_vanishing_.find(node);
  return last != last_vanishing_.end() && last->second > since;
}

const std::string* Directory::cause_of(ReplicaId replica) const {
  const auto found = std::ranges::find(causes_, replica, &std::pair<ReplicaId, std::string>::first);
  return found == causes_.end() ? nullptr : &found->second;
}

}  // namespace stoker::gateway
