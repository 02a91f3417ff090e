#include "base/id.h"

#include <gtest/gtest.h>

#include <unordered_set>

namespace stoker {
namespace {

TEST(Id, ASeedReplaysDistinctIdsThatReadBack) {
  IdSource source(7);
  IdSource replay(7);
  std::unordered_set<ReplicaId> seen;
  for (int i = 0; i < 10'000; ++i) {
    const auto id = source.next<ReplicaId>();
    ASSERT_TRUE(id);
    ASSERT_TRUE(seen.insert(id).second);
    ASSERT_EQ(id, replay.next<ReplicaId>());
    ASSERT_EQ(ReplicaId::parse(id.text()), id);
  }
}

TEST(Id, TextIsTwelveUnmistakableLetters) {
  EXPECT_EQ(fmt::format("{}", NodeId{32 + 31}), "00000000001z");
  for (const char* text :
       {"", "00000000001", "0000000000001", "00000000000l", "00000000000Z", "../../../../"}) {
    EXPECT_EQ(NodeId::parse(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace stoker
