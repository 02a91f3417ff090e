#include "roles/server/views.h"

#include <gtest/gtest.h>

namespace stoker::api {
namespace {

TEST(Views, ReplicasOnTheirWayToOrFromParkingAreToldApart) {
  constexpr NodeId kNode{1};
  control::State state(0);
  state.cluster.emplace(kNode, Node{kNode, "n1"}).first->second.schedulable = true;
  control::EndpointControl control;
  const auto add = [&](ReplicaState replica_state, std::optional<Parking> parking) {
    const auto id = state.ids.next<ReplicaId>();
    control.replicas[id] = {.id = id, .node = kNode, .state = replica_state, .parking = std::move(parking)};
  };
  add(ReplicaState::Starting, std::nullopt);
  add(ReplicaState::Ready, Parking{.turn = 2});
  EXPECT_EQ(describe_parking(state, control), "");

  add(ReplicaState::Parking, Parking{.turn = 1});
  add(ReplicaState::Parked, Parking{.turn = 1});
  add(ReplicaState::Parked, Parking{.turn = 3});
  add(ReplicaState::Starting, Parking{.turn = 2});
  EXPECT_EQ(describe_parking(state, control),
            "2 replicas are parked on n1, and 1 replica is parking on n1, and 1 replica is resuming on n1");
}

}  // namespace
}  // namespace stoker::api
