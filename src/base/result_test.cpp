#include "base/result.h"

#include <gtest/gtest.h>

#include <memory>

namespace stoker {
namespace {

Result<std::unique_ptr<int>> positive(int value) {
  if (value <= 0) {
    return fail(ErrorCode::InvalidInput, "{} is not positive", value);
  }
  return std::make_unique<int>(value);
}

Result<int> sum(int a, int b) {
  const std::unique_ptr<int> first = TRY(positive(a).context("first"));
  return *first + *TRY(positive(b).context("second"));
}

TEST(Result, TryGivesTheValueOrReturnsTheFirstErrorWithItsContext) {
  EXPECT_EQ(sum(1, 2), 3);
  EXPECT_EQ(sum(0, -1).error(), (Error{ErrorCode::InvalidInput, "first: 0 is not positive"}));
  EXPECT_EQ(sum(1, -1).error().message, "second: -1 is not positive");
}

TEST(ResultDeathTest, AFailedCheckNamesItsCondition) {
  EXPECT_DEATH(CHECK(1 + 2 == 4), "result_test.cpp:[0-9]+: 1 . 2 == 4 does not hold");
}

}  // namespace
}  // namespace stoker
