#include "protocol/document.h"

#include <gmock/gmock.h>

namespace stoker::doc {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using std::string_literals::operator""s;

// The documents as JSON, or the error.
std::string read(std::string_view bytes, std::string_view file = "f.yaml") {
  const Result<std::vector<Value>> documents = parse_file(bytes, file);
  return documents ? write_json(list(*documents)) : documents.error().message;
}

std::string utf16(std::u16string_view content, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : content) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit & 0xff);
    bytes += static_cast<char>(big_endian ? unit & 0xff : unit >> 8);
  }
  return bytes;
}

TEST(Document, EncodingsAndLineEndsChangeNothing) {
  const std::string expected = R"([{"a":"é🔥","b":"x\ny\n"}])";
  EXPECT_EQ(read("a: é🔥\nb: |\n  x\n  y\n"), expected);
  EXPECT_EQ(read("\uFEFFa: é🔥\r\nb: |\r\n  x\r\n  y\r\n"), expected);
  EXPECT_EQ(read("a: é🔥\rb: |\r  x\r  y\r"), expected);
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(read(utf16(u"\uFEFFa: é🔥\r\nb: |\r\n  x\r\n  y\r\n", big_endian)), expected);
    EXPECT_EQ(read(utf16(uR"({"a": "é🔥", "b": "x\ny\n"})", big_endian)), expected);
  }
}

TEST(Document, OtherEncodingsAndNulsAreRefusedWithTheirLine) {
  EXPECT_THAT(read("a: 1\nb: caf\xe9\n"), StartsWith("f.yaml:2: it is not UTF-8"));
  EXPECT_THAT(read("a: 1\nb: x\0y\n"s), StartsWith("f.yaml:2: it holds the control character U+0000"));
  EXPECT_THAT(read("a: 1\nb: \"x\\0y\"\n"), testing::AllOf(StartsWith("f.yaml:2:"), HasSubstr("NUL")));
  EXPECT_THAT(read(R"({"a": "\u0000"})"), HasSubstr("NUL"));
  EXPECT_THAT(read(utf16(u"\uFEFFa: 1", false) + "x"), HasSubstr("save it as UTF-8"));
}

TEST(Document, ScalarsKeepTheirSpelling) {
  EXPECT_EQ(read("[no, 1.10, 007, 1e3, 0x1F, 12:30, True, '~', !!str 5]"),
            R"([["no","1.10","007","1e3","0x1F","12:30","True","~","5"]])");
  EXPECT_EQ(read("[1.10, -0, 1E3, 123456789012345678901234567890, true, null]"),
            R"([["1.10","-0","1E3","123456789012345678901234567890","true",null]])");
}

TEST(Document, YamlEscapesGiveWholeCharacters) {
  EXPECT_EQ(read(R"(a: "é\_\N\xa0\L\U0001F525")"), "[{\"a\":\"é\u00a0\u0085\u00a0\u2028🔥\"}]");
}

TEST(Document, JsonIsReadAsJsonWhateverTheFileIsCalled) {
  EXPECT_EQ(read("{\n\t\"a\":\"\\ud83d\\udd25\\/\\\\\\u001b\"\n}\n\n"), R"([{"a":"🔥/\\\u001b"}])");
  EXPECT_THAT(read("{\n\"a\": 1,\n}", "f.json"), StartsWith("f.json:3: not valid JSON"));
  EXPECT_THAT(read("{}\n\n{}\n", "f.json"), StartsWith("f.json:3: not valid JSON"));
  for (const char* text : {"", "{", "{\n", "a: 1", "{} x", R"("\ud83d")"}) {
    EXPECT_THAT(read(text, "f.json"), StartsWith("f.json:1: not valid JSON")) << text;
  }
}

TEST(Document, ARepeatedKeyIsRefusedWithBothLines) {
  EXPECT_EQ(read("a: 1\nb: 2\na: 3\n"), R"(f.yaml:3: "a" is given twice, first at f.yaml:1; keep one)");
  EXPECT_THAT(read("{\"x\": {\"a\": 1,\n\"a\": 2}}"), StartsWith(R"(f.yaml:2: "a" is given twice)"));
}

TEST(Document, EmptyDocumentsAreLeftOut) {
  EXPECT_EQ(read("# title\n---\na: 1\n---\n\n---\nb: 2\n...\n"), R"([{"a":"1"},{"b":"2"}])");
  EXPECT_EQ(read(""), "[]");
}

TEST(Document, AliasesAndMergesAreExpanded) {
  EXPECT_EQ(read("a: &x {k: 1, m: 2}\nb: {k: 3, <<: *x}\nc: *x\n"),
            R"([{"a":{"k":"1","m":"2"},"b":{"k":"3","m":"2"},"c":{"k":"1","m":"2"}}])");
}

TEST(Document, MalformedYamlIsRefusedWithItsLine) {
  for (const char* text : {"a: 1\nb: [x\n", "a: 1\nb: \"x\n", "a: 1\nb: x: y\n", "a: 1\nb: *none\n",
                           "a: 1\nb: &x [*x]\n", "a: 1\nb: !ENV x\n", "\n,\n", "a:\n\tb: 1\n"}) {
    EXPECT_THAT(read(text), StartsWith("f.yaml:2: not valid YAML")) << text;
  }
  EXPECT_THAT(read("a: {{ x }}\n"), HasSubstr("a key must be text"));
}

TEST(Document, MistakesFromCopyingAndPastingAreNamed) {
  EXPECT_THAT(read("a:\n\tb: 1\n"), HasSubstr("not tabs"));
  EXPECT_THAT(read("a:\u00a01\nb: 2\n"), HasSubstr("no-break spaces"));
  EXPECT_THAT(read("```yaml\na: 1\n```\n"), HasSubstr("Markdown"));
  EXPECT_THAT(read("a: 'x\nb: 2\n"), HasSubstr("close the quote"));
  EXPECT_THAT(read("[1,\n]", "f.json"), HasSubstr("remove any comma"));
  EXPECT_THAT(read("// title\n{}", "f.json"), HasSubstr("remove comments"));
  EXPECT_THAT(read("[NaN]", "f.json"), HasSubstr("finite number"));
}

TEST(Document, AnAliasBombIsRefused) {
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 30; ++i) {
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  }
  EXPECT_THAT(read(bomb), HasSubstr("with its aliases expanded it is over the limit"));
  EXPECT_THAT(read("a: &a " + std::string(400'000, 'x') + "\nb: [*a, *a]"), HasSubstr("over the limit"));
}

TEST(Document, LimitsHoldExactly) {
  const auto nested = [](std::size_t depth, const std::string& inner) {
    return std::string(depth, '[') + inner + std::string(depth, ']');
  };
  for (const char* inner : {"1", "yaml"}) {
    EXPECT_THAT(read(nested(kMaxDepth, inner)), StartsWith("[[["));
    EXPECT_THAT(read(nested(kMaxDepth + 1, inner)), HasSubstr("nested deeper"));
    EXPECT_THAT(read(nested(100'000, inner)), HasSubstr("nested deeper"));
  }

  const std::string largest = "[1]" + std::string(kMaxSize.value - 3, ' ');
  EXPECT_EQ(read(largest), R"([["1"]])");
  EXPECT_THAT(read(largest + " "), HasSubstr("over the limit of 1.0 MiB"));

  const std::string most = fmt::format("{}", fmt::join(std::vector(kMaxValues - 1, 0), ","));
  EXPECT_TRUE(parse_json("[" + most + "]", ""));
  EXPECT_FALSE(parse_json("[" + most + ",0]", ""));
}

TEST(Document, WrittenYamlReadsBackAndQuotesWhatOthersWouldMisread) {
  Value value = mapping();
  for (const char* content :
       {"no", "1.10", "null", "", "~", " x", "a: b", "#", "x\ny\n", "\x1b\t\\\"", "🔥", "-"}) {
    value.add(content, text(content));
  }
  EXPECT_EQ(read(write_yaml(value)), write_json(list({value})));
  EXPECT_THAT(write_yaml(value), StartsWith("\"no\": \"no\"\n\"1.10\": \"1.10\"\n"));
}

}  // namespace
}  // namespace stoker::doc
