#include "core/sched/gap_worth.h"

#include <gtest/gtest.h>

namespace stoker::sched {
namespace {

TEST(GapWorth, AGapIsWorthThePartOfAGpuThatItsRequestsWouldOtherwiseNeed) {
  const std::vector<double> worth = gap_worth({{300, 10}});
  EXPECT_EQ(worth[299], 0);
  EXPECT_NEAR(worth[300], 1000.0 / 3, 1e-6);
  EXPECT_NEAR(worth[899], 2000.0 / 3, 1e-6);
  EXPECT_NEAR(worth[1000], 1000, 1e-6);
}

TEST(GapWorth, AGapIsWorthlessWhileThereAreMoreLikeItThanRequestsToFillThem) {
  EXPECT_NEAR(gap_worth({{800, 100}, {150, 10}})[200], 0, 1e-6);
  EXPECT_NEAR(gap_worth({{800, 10}, {150, 100}})[200], 1000.0 / 6, 1e-6);
}

TEST(GapWorth, ThePricesAddUpToTheFewestGpusThatWouldDo) {
  // Four GPUs of 0.6 + 0.4, and three of 0.4 + 0.3 + 0.3.
  const std::vector<double> worth = gap_worth({{600, 4}, {400, 7}, {300, 6}});
  EXPECT_NEAR(4 * worth[600] + 7 * worth[400] + 6 * worth[300], 7000, 1e-3);
}

TEST(GapWorth, WithNoRequestsNoGapHasAUse) {
  EXPECT_EQ(gap_worth({})[1000], 0);
}

}  // namespace
}  // namespace stoker::sched
