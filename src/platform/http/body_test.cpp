#include "platform/http/body.h"

#include <gtest/gtest.h>

#include <string>

namespace stoker::http {
namespace {

// The body, a bar, and what was left after it.
Result<std::string> decode(const Head& head, std::string_view text, std::size_t bytes_per_read) {
  BodyDecoder decoder(head);
  Buffer input;
  std::string body;
  for (std::size_t start = 0; start < text.size(); start += bytes_per_read) {
    input.append(text.substr(start, bytes_per_read));
    while (!decoder.done() && !input.empty()) {
      body += TRY(decoder.next(input));
    }
  }
  return body + (decoder.done() ? "|" : "...") + std::string(input.view());
}

TEST(BodyDecoder, GivesTheSameBodyHoweverItIsSplit) {
  const std::string_view chunked =
      "3\r\none\r\n00A ;name=\"v\"\r\n and two\r\n\r\n0\r\nTrailer: x\r\n\r\nnext";
  for (std::size_t size = 1; size <= chunked.size(); ++size) {
    EXPECT_EQ(decode({.framing = Framing::Chunked}, chunked, size).value(), "one and two\r\n|next");
    EXPECT_EQ(decode({.length = 3}, "onenext", size).value(), "one|next");
    EXPECT_EQ(decode({.framing = Framing::UntilClose}, "one", size).value(), "one...");
  }
}

TEST(BodyDecoder, RefusesMalformedChunks) {
  for (const char* text :
       {"\r\n", "g\r\n", "-1\r\n", "0x1\r\n", "1 1\r\n", "1\na\r\n", "1;a\nb\r\n", "1\r\nab\r\n", "1\r\na\n",
        "1\rx", "10000000000000000\r\n", "0\r\n\n", "0\r\nA: b\n\r\n"}) {
    EXPECT_FALSE(decode({.framing = Framing::Chunked}, text, 1)) << text;
  }
  EXPECT_FALSE(
      decode({.framing = Framing::Chunked}, "1;" + std::string(BodyDecoder::kMaxFramingBytes, 'a'), 100));
}

}  // namespace
}  // namespace stoker::http
