#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/id.h"
#include "base/units.h"
#include "core/model/spec.h"
#include "core/model/tier.h"

// What the server and its gateway tell each other. The server decides which replicas exist; the gateway alone
// knows which are busy.
namespace stoker {

struct RouteTarget {
  ReplicaId replica;
  NodeId node;
  int concurrency = 1;
  // It gets no new call. Once it has none in flight, a Load names it as drained, and the server stops it.
  bool draining = false;
  StartReport start;

  bool operator==(const RouteTarget&) const = default;
};

// Why no replica is coming. While a route has one and no target that is not draining, its waiting and new
// calls get 503.
struct Refusal {
  std::string code;  // such as start_failed or crash_loop
  std::string message;
  std::optional<Time> retry_at;

  bool operator==(const Refusal&) const = default;
};

// All that the gateway knows of an endpoint. Each replaces the last.
struct Route {
  EndpointId endpoint;
  TenantId tenant;
  std::string name;
  CallPolicy policy;
  std::vector<RouteTarget> targets;  // oldest first
  std::optional<Refusal> refusal;
  std::string waiting_for;  // for the message of a call that waited too long; may be empty

  bool operator==(const Route&) const = default;
};

struct TargetLoad {
  ReplicaId replica;
  int in_flight = 0;
  Time idle_since;            // when its last call ended, or else when it became a target
  std::int64_t answered = 0;  // calls to which it has sent a response, since it became a target
  bool drained = false;       // draining, with nothing in flight
};

// An endpoint's calls at one moment.
struct Load {
  EndpointId endpoint;
  int queued = 0;
  int in_flight = 0;
  std::vector<TargetLoad> targets;
};

}  // namespace stoker
