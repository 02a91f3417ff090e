#pragma once

#include <map>
#include <set>
#include <vector>

#include "core/model/route.h"

namespace stoker::sim {

// Stands in for the gateway. An endpoint has a steady number of calls, which stay with their replicas, and
// leave one that drains at once.
class FakeGateway {
 public:
  void add(EndpointId endpoint, int concurrency, std::vector<TargetLoad> targets);
  void set_calls(EndpointId endpoint, int calls);
  void set_route(const Route& route, Time now);

  // Of the endpoints that have changed.
  std::vector<Load> take_loads(Time now);

 private:
  struct Served {
    int concurrency = 1;
    int calls = 0;
    std::vector<TargetLoad> targets;
  };

  std::map<EndpointId, Served> endpoints_;
  std::set<EndpointId> changed_;
};

}  // namespace stoker::sim
