#include "platform/http/server.h"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include "platform/http/client.h"
#include "platform/http/head.h"
#include "platform/http/test_peer.h"

namespace stoker::http {
namespace {

using test::Peer;
using testing::HasSubstr;

class ServerTest : public testing::Test {
 protected:
  void SetUp() override { start({}); }
  void TearDown() override { stop(); }

  void start(const ClientLimits& limits) {
    Listener listener = listen_on("127.0.0.1:0").value();
    url = listener.url;
    Server::Handlers handlers{admit,
                              [this](Request request, Responder responder) { handle(request, responder); }};
    thread.run(
        [&] { server_.emplace(thread.loop, std::move(listener.socket), mebibytes(1), handlers, limits); });
  }

  void stop() {
    thread.run([&] { server_.reset(); });
  }

  test::LoopThread thread;
  std::string url;
  std::promise<Responder> held;
  std::promise<Fd> upgraded;

 private:
  static Result<> admit(const Request& request) {
    if (request.header("authorization") == "Bearer bad") {
      return fail(ErrorCode::Unauthenticated, "bad token");
    }
    return {};
  }

  void handle(const Request& request, const Responder& responder) {
    const std::string& action = request.path.at(0);
    if (action == "echo") {
      responder.send({.body = request.body, .headers = {{"Method", request.method}}});
    } else if (action == "parts") {
      responder.send({.body = request.path.at(1) + "|" + std::string(request.parameter("a b").value())});
    } else if (action == "hold") {
      held.set_value(responder);
    } else if (action == "upgrade") {
      responder.upgrade("test", [this](Fd socket) { upgraded.set_value(std::move(socket)); });
    }
  }

  std::optional<Server> server_;
};

TEST_F(ServerTest, TheClientAndTheServerAgree) {
  Client client("good");
  const std::string body(mebibytes(1).value, 'x');
  const Reply reply = client.send({.method = "PUT", .url = url + "/echo", .body = body}).value();
  EXPECT_EQ(reply.status, 200);
  EXPECT_EQ(reply.header("method"), "PUT");
  EXPECT_TRUE(reply.body == body);
  EXPECT_EQ(client.fetch({.url = url + "/parts/x%2Fy?a+b=c%26d"}).value(), "x/y|c&d");
  EXPECT_EQ(client.fetch({.method = "POST", .url = url + "/echo"}).value(), "");
  EXPECT_EQ(client.fetch({.method = "HEAD", .url = url + "/parts/x?a+b"}).value(), "");
}

TEST_F(ServerTest, TheClientStreamsOnlyASuccess) {
  std::string streamed;
  Call call{.method = "POST", .url = url + "/echo", .body = "hello"};
  call.on_body = [&](std::string_view piece) { streamed += piece; };
  EXPECT_EQ(Client("bad").fetch(call).error(), (Error{ErrorCode::Unauthenticated, "bad token"}));
  EXPECT_EQ(Client("good").fetch(call).value(), "");
  EXPECT_EQ(streamed, "hello");
}

TEST_F(ServerTest, TheClientNamesItsFailures) {
  Client client("");
  EXPECT_EQ(client.send({.url = url + "/hold", .timeout = 50ms}).error().code, ErrorCode::Timeout);
  EXPECT_EQ(client.send({.url = url + "/parts/long?a+b", .max_response = {2}}).error().code,
            ErrorCode::TooLarge);
  EXPECT_EQ(client.send({.url = "ftp://127.0.0.1/"}).error().code, ErrorCode::InvalidInput);
  EXPECT_EQ(Client("a\r\nb: c").send({.url = url}).error().code, ErrorCode::InvalidInput);
  stop();
  const Error error = client.send({.url = url}).error();
  EXPECT_EQ(error.code, ErrorCode::Unavailable);
  EXPECT_THAT(error.message, HasSubstr("Connection refused"));
}

TEST_F(ServerTest, TheClientReachesLoopbackWithoutTheProxy) {
  const Listener proxy = listen_on("127.0.0.1:0").value();
  setenv("http_proxy", proxy.url.c_str(), 1);
  unsetenv("no_proxy");
  unsetenv("NO_PROXY");
  EXPECT_TRUE(Client("").fetch({.url = url + "/echo", .timeout = 10s}));
  unsetenv("http_proxy");
}

TEST_F(ServerTest, AnUpgradeJoinsTheTwoSockets) {
  EXPECT_EQ(Client("bad").upgrade(url + "/upgrade", "test").error().message, "bad token");
  Peer near(Client("good").upgrade(url + "/upgrade", "test").value());
  Peer far(upgraded.get_future().get());
  far.write("ping");
  near.write("pong");
  EXPECT_EQ(near.read(4), "ping");
  EXPECT_EQ(far.read(4), "pong");
}

TEST_F(ServerTest, AnswersPipelinedRequestsInOrder) {
  Peer client(url);
  client.write(
      "GET /hold HTTP/1.1\r\nHost: x\r\n\r\n"
      "POST /echo HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n\r\n"
      "GET /dropped HTTP/1.0\r\n\r\n");
  thread.run([responder = held.get_future().get()] {
    responder.send({.status = 204});
    responder.send({.status = 409});
  });
  EXPECT_EQ(client.read_message().status(), 204);
  EXPECT_EQ(client.read_message().body, "hi");
  EXPECT_EQ(client.read_message().status(), 500);
  EXPECT_EQ(client.read_to_close(), "");
}

TEST_F(ServerTest, NoticesAHangUpWhileARequestWaits) {
  Peer client(url);
  client.write("GET /hold HTTP/1.1\r\nHost: x\r\n\r\n");
  const Responder responder = held.get_future().get();
  EXPECT_TRUE(thread.run([&] { return responder.open(); }));
  shutdown(client.descriptor(), SHUT_WR);
  EXPECT_EQ(client.read_to_close(), "");
  EXPECT_FALSE(thread.run([&] { return responder.open(); }));
}

TEST_F(ServerTest, InvitesOnlyABodyThatItWillTake) {
  const std::string head = "POST /echo HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n";
  Peer client(url);
  client.write(head + "Content-Length: 2\r\n\r\n");
  EXPECT_EQ(client.read_head().status(), 100);
  client.write("hi");
  EXPECT_EQ(client.read_message().body, "hi");
  client.write(head + "Content-Length: 2\r\nAuthorization: Bearer bad\r\n\r\n");
  EXPECT_EQ(client.read_message().status(), 401);
  EXPECT_EQ(client.read_to_close(), "");
}

TEST_F(ServerTest, ARefusalReachesAClientThatIsStillSending) {
  const std::string body(mebibytes(16).value, 'x');
  for (const char* framing :
       {"Content-Length: 16777216\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n1000000\r\n"}) {
    Peer client(url);
    client.write(std::string("POST /echo HTTP/1.1\r\nHost: x\r\n") + framing + body);
    EXPECT_EQ(client.read_message().status(), 413);
  }
  Peer client(url);
  client.write("GET /echo HTTP/1.1\r\nLong: " + std::string(kMaxHeadBytes, 'x'));
  EXPECT_EQ(client.read_message().status(), 431);
}

TEST_F(ServerTest, SlowClientsHaveDeadlines) {
  start({.idle_timeout = 1s, .head_timeout = 1s, .stall_timeout = 1s});
  Peer silent(url);
  Peer slow_head(url);
  slow_head.write("GET /echo HT");
  Peer slow_body(url);
  slow_body.write("POST /echo HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\nh");
  Peer idle(url);
  idle.write("GET /echo HTTP/1.1\r\nHost: x\r\n\r\n");
  Peer not_reading(url);
  not_reading.write("GET /hold HTTP/1.1\r\nHost: x\r\n\r\n");
  thread.run([responder = held.get_future().get()] {
    responder.send({.body = std::string(mebibytes(32).value, 'x')});
  });

  EXPECT_EQ(silent.read_to_close(), "");
  EXPECT_EQ(slow_head.read_message().status(), 408);
  EXPECT_EQ(slow_body.read_message().status(), 408);
  EXPECT_THAT(idle.read_to_close(), HasSubstr("200 OK"));
  EXPECT_TRUE(test::is_ready(not_reading.descriptor(), POLLRDHUP, test::kPatienceMs));
}

TEST_F(ServerTest, TurnsAwayConnectionsPastItsLimit) {
  start({.max_connections = 1});
  Peer first(url);
  first.write("GET /echo HTTP/1.1\r\nHost: x\r\n\r\n");
  EXPECT_EQ(first.read_message().status(), 200);
  EXPECT_THAT(Peer(url).read_message().body, HasSubstr("too_many_connections"));
}

TEST_F(ServerTest, AcceptsAgainAfterRunningOutOfDescriptors) {
  Peer witness(url);
  const auto round_trip = [&] {
    witness.write("GET /echo HTTP/1.1\r\nHost: x\r\n\r\n");
    return witness.read_message().status();
  };
  ASSERT_EQ(round_trip(), 200);
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  // The client takes the last descriptor.
  const int lowest_free = Fd(dup(witness.descriptor())).get();
  const rlimit few{static_cast<rlim_t>(lowest_free) + 1, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  Peer client(url);
  client.write("GET /echo HTTP/1.1\r\nHost: x\r\n\r\n");
  EXPECT_EQ(round_trip(), 200);
  EXPECT_FALSE(test::is_ready(client.descriptor(), POLLIN, 0));
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_EQ(client.read_message().status(), 200);
}

}  // namespace
}  // namespace stoker::http
