#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/scale/replicas.h"
#include "core/scale/templates.h"

namespace stoker::scale {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr Time kNow{100h};

TEST(Replicas, WantsASlotForEveryCallUpToTheMaximum) {
  EXPECT_EQ(decide({}, 4, {.queued = 9}, kNow).start, 3);
  EXPECT_EQ(decide({}, 1, {.replicas = 2, .queued = 500, .in_flight = 2}, kNow).start, 8);
  EXPECT_EQ(decide({}, 1, {.replicas = 1, .in_flight = 1}, kNow).start, 0);
  EXPECT_EQ(decide({.min_replicas = 2}, 1, {}, kNow).start, 2);
}

TEST(Replicas, AnIdleReplicaGoesAfterKeepWarm) {
  const Usage usage{.replicas = 2, .idle = {{ReplicaId{1}, kNow - 4s}, {ReplicaId{2}, kNow - 10s}}};
  const Decision decision = decide({.keep_warm = 10s}, 1, usage, kNow);
  EXPECT_THAT(decision.stop, ElementsAre(ReplicaId{2}));
  EXPECT_EQ(decision.spare.at(0).replica, ReplicaId{1});
  EXPECT_EQ(decision.review_at, kNow + 6s);
}

TEST(Replicas, MinReplicasAreNeitherStoppedNorSpare) {
  const Decision decision =
      decide({.min_replicas = 1}, 1, {.replicas = 1, .idle = {{ReplicaId{1}, kNow - 9h}}}, kNow);
  EXPECT_THAT(decision.stop, IsEmpty());
  EXPECT_THAT(decision.spare, IsEmpty());
  EXPECT_EQ(decision.review_at, std::nullopt);
}

TEST(Templates, ThoseThatSaveLeastForTheirSizeGoFirstButNeverOneInUse) {
  const std::vector<HeldTemplate> templates{{RevisionId{1}, gibibytes(1), 10s, kNow},
                                            {RevisionId{2}, gibibytes(4), 10s, kNow},
                                            {RevisionId{3}, gibibytes(1), 10s, kNow - 24h},
                                            {RevisionId{4}, gibibytes(4), 1ms, kNow, true}};
  EXPECT_THAT(templates_to_drop(templates, gibibytes(10), kNow), IsEmpty());
  EXPECT_THAT(templates_to_drop(templates, gibibytes(6), kNow), ElementsAre(RevisionId{3}, RevisionId{2}));
  EXPECT_EQ(templates_to_drop(templates, Bytes{}, kNow).size(), 3);
}

}  // namespace
}  // namespace stoker::scale
