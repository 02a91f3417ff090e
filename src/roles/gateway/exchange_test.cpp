#include "roles/gateway/test_rig.h"

namespace stoker::gateway::test {
namespace {

using Streaming = Rig;
using Deadlines = Rig;

constexpr std::string_view kChunkedOk = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
constexpr std::string_view kSwitch =
    "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n";
constexpr std::string_view kOldRequest = "GET /team/web HTTP/1.0\r\nAuthorization: Bearer good\r\n";

// Writes until `from` is held back, which a gateway that kept everything would never do, and then reads it
// all.
void expect_back_pressure(Peer& from, Peer& to) {
  constexpr std::size_t kMoreThanSocketsHold = 128 << 20;
  constexpr int kStalledMs = 200;
  std::string pattern;
  for (int index = 0; pattern.size() < 100'000; ++index) {
    pattern += std::to_string(index);
  }
  std::size_t sent = 0;
  while (sent < kMoreThanSocketsHold && http::test::is_ready(from.descriptor(), POLLOUT, kStalledMs)) {
    sent += from.write_some(std::string_view(pattern).substr(sent % pattern.size()));
  }
  EXPECT_LT(sent, kMoreThanSocketsHold);
  for (std::size_t size = 0; sent > 0; sent -= size) {
    size = std::min(sent, pattern.size());
    ASSERT_TRUE(to.read(size) == pattern.substr(0, size));
  }
}

TEST_F(Streaming, ChunksFlowBothWaysAsTheyAreWritten) {
  Peer caller = call(request("POST /team/web", "Transfer-Encoding: chunked\r\n") + "3;x\r\none\r\n");
  Peer replica = accept();
  EXPECT_EQ(replica.read_head().header("Transfer-Encoding"), "chunked");
  EXPECT_EQ(replica.read_chunk(), "one");
  replica.write(std::string(kChunkedOk) + "3\r\nONE\r\n");
  caller.read_head();
  EXPECT_EQ(caller.read_chunk(), "ONE");
  caller.write("3\r\ntwo\r\n0\r\nAuthorization: x\r\n\r\n");
  EXPECT_EQ(replica.read_chunk(), "two");
  EXPECT_EQ(replica.read(5), "0\r\n\r\n");
  replica.write("0\r\n\r\n");
  EXPECT_EQ(caller.read_chunk(), "");
  await_load(0, 0);
}

TEST_F(Streaming, ASlowReaderHoldsTheWriterBackEitherWay) {
  Peer caller = call(request("POST /team/web", "Content-Length: 9000000000\r\n"));
  Peer replica = accept_call();
  expect_back_pressure(caller, replica);
  replica.write("HTTP/1.1 200 OK\r\nContent-Length: 9000000000\r\n\r\n");
  caller.read_head();
  expect_back_pressure(replica, caller);
}

TEST_F(Streaming, AResponseThatEndsByClosingLeavesTheCallerConnected) {
  Peer caller(url);
  for (int round = 0; round < 2; ++round) {
    caller.write(request());
    accept_call().write("HTTP/1.0 200 OK\r\n\r\nall of it");
    EXPECT_EQ(caller.read_message().body, "all of it");
  }
}

TEST_F(Streaming, AnOldCallerGetsNoChunksOrInterimResponses) {
  Peer caller = call(std::string(kOldRequest) + "Connection: keep-alive\r\n\r\n");
  Peer replica = accept();
  EXPECT_EQ(replica.read_head().header("Host"), "localhost");
  replica.write("HTTP/1.1 103 Early Hints\r\n\r\n" + std::string(kOk));
  EXPECT_EQ(caller.read_message().header("Connection"), "keep-alive");
  caller.write(std::string(kOldRequest) + "\r\n");
  replica.read_head();
  replica.write(std::string(kChunkedOk) + "2\r\nhi\r\n0\r\n\r\n");
  EXPECT_EQ(caller.read_head().header("Transfer-Encoding"), "");
  EXPECT_EQ(caller.read_to_close(), "hi");
  EXPECT_FALSE(caller.was_reset());
}

TEST_F(Streaming, PipelinedCallsWithAndWithoutBodiesStayInStep) {
  Peer caller = call(request("HEAD /team/web") + post("one") + request() + request());
  Peer replica = accept_call();
  replica.write("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n");
  EXPECT_EQ(replica.read_message().body, "one");
  replica.write("HTTP/1.1 204 No Content\r\n\r\n");
  replica.read_head();
  replica.write("HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n");
  replica.read_head();
  replica.write("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + std::string(kOk));

  EXPECT_EQ(caller.read_head().header("Content-Length"), "5");
  EXPECT_EQ(caller.read_head().status(), 204);
  EXPECT_EQ(caller.read_head().status(), 304);
  EXPECT_EQ(caller.read_head().header("Link"), "</a>");
  EXPECT_EQ(caller.read_message().body, "ok");
}

TEST_F(Streaming, ABodyIsInvitedOnceAndOnlyWhenAReplicaHasRoom) {
  set_targets({});
  Peer caller = call(request("POST /team/web", "Expect: 100-continue\r\nContent-Length: 2\r\n"));
  await_load(1, 0);
  EXPECT_FALSE(http::test::is_ready(caller.descriptor(), POLLIN, 0));
  set_targets({{kFirst}});
  EXPECT_EQ(caller.read_head().status(), 100);
  caller.write("hi");
  Peer replica = accept();
  EXPECT_EQ(replica.read_message().header("Expect"), "");
  replica.write("HTTP/1.1 100 Continue\r\n\r\n" + std::string(kOk));
  EXPECT_EQ(caller.read_message().body, "ok");
}

TEST_F(Streaming, AnEarlyAnswerReachesACallerThatSendsEverythingFirst) {
  const std::string body(mebibytes(32).value, 'x');
  Peer caller = call(request("POST /team/web", fmt::format("Content-Length: {}\r\n", body.size())) + "x");
  accept_call().write("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno");
  caller.write(body.substr(1));
  const Message response = caller.read_message();
  EXPECT_EQ(response.body, "no");
  EXPECT_EQ(response.header("Connection"), "close");
  await_load(0, 0);
}

TEST_F(Streaming, AMalformedBodyIsNeverCompletedForTheReplica) {
  Peer caller = call(request("POST /team/web", "Transfer-Encoding: chunked\r\n"));
  Peer replica = accept_call();
  caller.write("zz\r\n");
  EXPECT_EQ(caller.read_message().status(), 400);
  EXPECT_EQ(replica.read_to_close(), "");
}

TEST_F(Streaming, ACutResponseDoesNotLookComplete) {
  Peer caller = call();
  accept_call().write(std::string(kChunkedOk) + "2\r\nhi\r\n");
  caller.read_head();
  EXPECT_EQ(caller.read_to_close(), "2\r\nhi\r\n");

  Peer old_caller = call(std::string(kOldRequest) + "\r\n");
  accept_call().write(std::string(kChunkedOk) + "2\r\nhi\r\n");
  old_caller.read_to_close();
  EXPECT_TRUE(old_caller.was_reset());
}

TEST_F(Streaming, ATunnelHoldsASlotUntilEitherEndCloses) {
  for (const bool caller_closes : {true, false}) {
    Peer caller = call(request("GET /team/web", "Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n"));
    Peer replica = accept();
    EXPECT_EQ(replica.read_head().header("Upgrade"), "websocket");
    replica.write(std::string(kSwitch) + "hello");
    const Message response = caller.read_head();
    EXPECT_EQ(response.header("Connection"), "Upgrade");
    EXPECT_EQ(response.header("Stoker-Start"), "warm");
    EXPECT_EQ(caller.read(5), "hello");
    Peer& closer = caller_closes ? caller : replica;
    Peer& other = caller_closes ? replica : caller;
    expect_back_pressure(closer, other);
    await_load(0, 1);
    closer.write("bye");
    closer.close();
    EXPECT_EQ(other.read_to_close(), "bye");
    await_load(0, 0);
  }
}

TEST_F(Streaming, NoTunnelOpensThatWouldCarryTokens) {
  Peer caller = call(request("GET /team/web", "Connection: Upgrade\r\nUpgrade: h2c\r\n"));
  Peer replica = accept();
  EXPECT_EQ(replica.read_head().header("Upgrade"), "");
  replica.write(kSwitch);
  EXPECT_EQ(caller.read_message().status(), 502);
}

TEST_F(Deadlines, TheFirstByteHasItsOwn) {
  route.policy.timeout = 50ms;
  update_route();
  Peer caller = call();
  Peer replica = accept_call();
  const Message response = caller.read_message();
  EXPECT_EQ(response.status(), 504);
  EXPECT_THAT(response.body, HasSubstr("raise `timeout`"));
  EXPECT_EQ(replica.read_to_close(), "");
  await_load(0, 0);
}

TEST_F(Deadlines, AStalledUploadDoesNotCountAgainstTheFirstByte) {
  route.policy.timeout = 1ms;
  route.policy.idle_timeout = 50ms;
  update_route();
  const Message response = call(request("POST /team/web", "Content-Length: 2\r\n") + "h").read_message();
  EXPECT_EQ(response.status(), 504);
  EXPECT_THAT(response.body, HasSubstr("raise `idle_timeout`"));
}

TEST_F(Deadlines, SilenceCutsAResponseButNotTheWaitForIt) {
  route.policy.idle_timeout = 20ms;
  update_route();
  Peer caller = call();
  Peer replica = accept_call();
  EXPECT_FALSE(http::test::is_ready(caller.descriptor(), POLLIN, 100));
  replica.write(std::string(kChunkedOk) + "2\r\nhi\r\n");
  EXPECT_EQ(caller.read_head().status(), 200);
  EXPECT_EQ(caller.read_to_close(), "2\r\nhi\r\n");
  await_load(0, 0);
}

}  // namespace
}  // namespace stoker::gateway::test
