#include "roles/agent/memory_relief.h"

#include <gmock/gmock.h>

namespace stoker {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// From the least start time saved for each byte: parked 11, template 1, parked 12, template 2.
MemoryRelief relief_for(int template_budget_gib, int spare_gib) {
  return relieve_memory({{{1}, gibibytes(1), 2s}, {{2}, gibibytes(1), 9s}},
                        {{{11}, gibibytes(10), 10s}, {{12}, gibibytes(10), 50s}},
                        gibibytes(template_budget_gib), gibibytes(spare_gib), Time{});
}

TEST(MemoryReliefTest, ParkedReplicasDoNotCountAgainstTheTemplatesBudget) {
  EXPECT_THAT(relief_for(2, 0).templates, IsEmpty());
  EXPECT_THAT(relief_for(1, 0).templates, ElementsAre(RevisionId{1}));
  EXPECT_THAT(relief_for(1, -1).parked, IsEmpty());
}

TEST(MemoryReliefTest, UnderPressureWhatSavesLeastGoesFirst) {
  EXPECT_THAT(relief_for(2, -1).parked, ElementsAre(ReplicaId{11}));
  EXPECT_THAT(relief_for(2, -1).templates, IsEmpty());
  EXPECT_THAT(relief_for(2, -12).parked, ElementsAre(ReplicaId{11}, ReplicaId{12}));
  EXPECT_THAT(relief_for(2, -12).templates, ElementsAre(RevisionId{1}));
}

}  // namespace
}  // namespace stoker
