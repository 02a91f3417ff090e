#include "platform/http/head.h"

#include <gtest/gtest.h>

#include <string>

namespace stoker::http {
namespace {

Result<> parse(const std::string& text) {
  RequestHead head;
  return parse_request(text, head);
}

TEST(Head, GivesTheRequestAsItWasSent) {
  RequestHead head;
  ASSERT_TRUE(parse_request(
      "POST /a/b%20c?d=e|f HTTP/1.1\r\nhost: x:1\r\nEmpty:\r\nContent-Length: 7\r\n\r\n", head));
  EXPECT_EQ(head.method, "POST");
  EXPECT_EQ(head.path, "/a/b%20c");
  EXPECT_EQ(head.query, "?d=e|f");
  EXPECT_EQ(head.host, "x:1");
  EXPECT_EQ(head.length, 7U);
  EXPECT_EQ(head.fields.size(), 3U);
  EXPECT_TRUE(head.keep_alive);
}

TEST(Head, AnAbsoluteTargetNamesTheHost) {
  RequestHead head;
  ASSERT_TRUE(parse_request("GET http://there:8?q HTTP/1.1\r\nHost: here\r\n\r\n", head));
  EXPECT_EQ(head.host, "there:8");
  EXPECT_EQ(head.path, "/");
  EXPECT_EQ(head.query, "?q");
}

TEST(Head, RefusesFieldsThatReadersDisagreeOn) {
  ASSERT_TRUE(parse("POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: Chunked\r\n\r\n"));
  for (const std::string fields : {
           "Content-Length: 1\r\nTransfer-Encoding: chunked",
           "Transfer-Encoding: chunked\r\nContent-Length: 1",
           "Content-Length: 1\r\nContent-Length: 1",
           "Content-Length: 1, 1",
           "Content-Length: +1",
           "Content-Length: -1",
           "Content-Length: 99999999999999999999",
           "Content-Length : 1",
           "Transfer-Encoding: gzip",
           "Transfer-Encoding: gzip, chunked",
           "Transfer-Encoding: identity\r\nContent-Length: 1",
           "Folded: a\r\n b",
           "Bare: a\nContent-Length: 1",
           "Bare: a\rContent-Length: 1",
           "Host: y",
           "Authorization: a\r\nAuthorization: b",
       }) {
    EXPECT_FALSE(parse("POST / HTTP/1.1\r\nHost: x\r\n" + fields + "\r\n\r\n")) << fields;
  }
  EXPECT_FALSE(parse("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"));
  EXPECT_FALSE(parse("GET / HTTP/1.1\r\n\r\n"));
  EXPECT_FALSE(parse("GET / HTTP/1.1\r\nHost: x\";for=y\r\n\r\n"));
  EXPECT_FALSE(parse("GET / HTTP/1.1\nHost: x\n\n"));
}

TEST(Head, RefusesPathsThatReadersDisagreeOn) {
  for (const std::string target :
       {"/a/../b", "/a/.", "/a/%2e%2E/b", "/a%2f..%2fb", "/a%", "/a%zz", "/a#b", "a", "*"}) {
    EXPECT_FALSE(parse("GET " + target + " HTTP/1.1\r\nHost: x\r\n\r\n")) << target;
  }
  EXPECT_TRUE(parse("GET /.well-known/a..b?up=../% HTTP/1.1\r\nHost: x\r\n\r\n"));
}

TEST(Head, LimitsItsFields) {
  std::string text = "GET / HTTP/1.0\r\n";
  for (std::size_t count = 0; count < kMaxFields; ++count) {
    text += "A: b\r\n";
  }
  EXPECT_TRUE(parse(text + "\r\n"));
  EXPECT_EQ(parse(text + "A: b\r\n\r\n").error().code, ErrorCode::TooLarge);
}

TEST(Head, KnowsHowAResponseEnds) {
  ResponseHead head;
  ASSERT_TRUE(parse_response("HTTP/1.1 200 OK\r\n\r\n", false, head));
  EXPECT_EQ(head.framing, Framing::UntilClose);
  EXPECT_FALSE(head.keep_alive);
  ASSERT_TRUE(parse_response("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", true, head));
  EXPECT_EQ(head.length, 0U);
  ASSERT_TRUE(parse_response("HTTP/1.1 304 \r\nTransfer-Encoding: chunked\r\n\r\n", false, head));
  EXPECT_EQ(head.framing, Framing::Length);
}

TEST(HeadScanner, FindsTheEndAsBytesArrive) {
  const std::string_view text = "GET / HTTP/1.0\r\nA: b\r\n\r\nbody";
  HeadScanner scanner;
  for (std::size_t size = 0; size < text.size() - 4; ++size) {
    EXPECT_EQ(scanner.scan(text.substr(0, size)).value(), 0U);
  }
  EXPECT_EQ(scanner.scan(text).value(), text.size() - 4);
  EXPECT_EQ(scanner.scan(std::string(kMaxHeadBytes, 'a')).error().code, ErrorCode::TooLarge);
  EXPECT_EQ(HeadScanner().scan("\x16\x03\x01").error().code, ErrorCode::InvalidInput);
}

}  // namespace
}  // namespace stoker::http
