#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/id.h"
#include "platform/http/stream.h"

namespace stoker::gateway {

using Link = std::unique_ptr<http::Stream>;  // a connection to a replica

// Idle connections to an endpoint's replicas. A call dials only when there is none, so a replica never has
// more than its `concurrency`, and one that serves a connection at a time is not locked out by an idle one.
class LinkPool {
 public:
  // Shorter than servers wait before they close one (gunicorn: 2 s), because a POST that crosses such a close
  // cannot always be sent again.
  static constexpr Duration kMaxIdle = 1500ms;

  // `owner` is woken when a replica closes a connection, and should then `sweep`.
  explicit LinkPool(http::Actor& owner) : owner_(owner) {}

  void put(ReplicaId replica, Link link, Time now);
  Link take(ReplicaId replica);  // the one used last, or null
  void drop(ReplicaId replica) { idle_.erase(replica); }

  // Closes what is stale or too old, and says when to sweep next.
  std::optional<Time> sweep(Time now);

 private:
  struct Idle {
    Link link;
    Time expiry;
  };

  http::Actor& owner_;
  std::unordered_map<ReplicaId, std::vector<Idle>> idle_;  // oldest first
};

}  // namespace stoker::gateway
