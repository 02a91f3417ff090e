#include "base/text.h"

#include <gmock/gmock.h>

namespace stoker {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(Text, TrimsSplitsAndCuts) {
  EXPECT_EQ(trim(" \ta b\r\n"), "a b");
  EXPECT_EQ(trim("  "), "");
  EXPECT_THAT(split(",a,,b,", ','), ElementsAre("a", "b"));
  EXPECT_THAT(cut("a=b=c", '='), Pair("a", "b=c"));
  EXPECT_THAT(cut("a", '='), Pair("a", ""));
}

TEST(Text, AnIntegerIsTheWholeText) {
  EXPECT_EQ(parse_integer("-007"), -7);
  for (const char* text : {"", " 1", "1 ", "1.0", "0x1", "9223372036854775808"}) {
    EXPECT_EQ(parse_integer(text), std::nullopt) << text;
  }
}

TEST(Text, OnlyAsciiChangesCase) {
  EXPECT_EQ(to_lower("A100-É"), "a100-É");
}

TEST(Text, IllFormedBytesAreReplaced) {
  EXPECT_EQ(to_valid_utf8("aé漢🔥\U0010FFFF"), "aé漢🔥\U0010FFFF");
  EXPECT_EQ(to_valid_utf8(std::string_view("a\0b", 3)), "a\uFFFDb");
  EXPECT_EQ(to_valid_utf8("\xc0\xaf"), "\uFFFD\uFFFD");                      // overlong
  EXPECT_EQ(to_valid_utf8("\xed\xa0\x80"), "\uFFFD\uFFFD\uFFFD");            // a surrogate
  EXPECT_EQ(to_valid_utf8("\xf4\x90\x80\x80"), "\uFFFD\uFFFD\uFFFD\uFFFD");  // past the last
  EXPECT_EQ(to_valid_utf8("x\xe6\xbc"), "x\uFFFD\uFFFD");                    // cut short
}

}  // namespace
}  // namespace stoker
