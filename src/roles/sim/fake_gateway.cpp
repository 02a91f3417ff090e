#include "roles/sim/fake_gateway.h"

#include <algorithm>
#include <utility>

namespace stoker::sim {

void FakeGateway::add(EndpointId endpoint, int concurrency, std::vector<TargetLoad> targets) {
  endpoints_[endpoint] = {concurrency, 0, std::move(targets)};
  changed_.insert(endpoint);
}

void FakeGateway::set_calls(EndpointId endpoint, int calls) {
  endpoints_.at(endpoint).calls = calls;
  changed_.insert(endpoint);
}

void FakeGateway::set_route(const Route& route, Time now) {
  std::vector<TargetLoad>& targets = endpoints_.at(route.endpoint).targets;
  const std::vector<TargetLoad> before = std::exchange(targets, {});
  bool changed = before.size() != route.targets.size();
  for (const RouteTarget& routed : route.targets) {
    const auto known = std::ranges::find(before, routed.replica, &TargetLoad::replica);
    TargetLoad& target =
        targets.emplace_back(known != before.end() ? *known : TargetLoad{routed.replica, 0, now});
    changed = changed || known == before.end() || target.drained != routed.draining;
    target.drained = routed.draining;
    target.in_flight = routed.draining ? 0 : target.in_flight;
  }
  if (changed) {
    changed_.insert(route.endpoint);
  }
}

std::vector<Load> FakeGateway::take_loads(Time now) {
  std::vector<Load> loads;
  for (const EndpointId id : std::exchange(changed_, {})) {
    Served& served = endpoints_.at(id);
    int left = served.calls;
    for (TargetLoad& target : served.targets) {
      target.idle_since = target.in_flight > 0 ? now : target.idle_since;
      target.in_flight = std::min(target.in_flight, left);
      left -= target.in_flight;
    }
    for (const bool busy : {true, false}) {
      for (TargetLoad& target : served.targets) {
        if (!target.drained && (target.in_flight > 0) == busy) {
          const int more = std::min(served.concurrency - target.in_flight, left);
          target.in_flight += more;
          left -= more;
        }
      }
    }
    loads.push_back({id, left, served.calls - left, served.targets});
  }
  return loads;
}

}  // namespace stoker::sim
