#include "roles/gateway/test_rig.h"

namespace stoker::gateway::test {
namespace {

class Links : public Rig {
 protected:
  // Leaves a connection to the first replica in the pool, and gives the replica's end of it.
  Peer warm_up(Peer& caller) {
    caller.write(request());
    Peer replica = accept_call();
    replica.write(kOk);
    caller.read_message();
    return replica;
  }

  void end_replica() {
    thread.run([&] { gateway->replica_ended(kFirst, "out of memory"); });
  }
};

TEST_F(Links, AUnixSocketServesCallAfterCall) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()), 0);
  Peer replica{Fd(ends[0])};
  thread.run([&] { dial = [&](const RouteTarget&, Dialled done) { done(Fd(std::exchange(ends[1], -1))); }; });
  Peer caller(url);
  for (const std::string& body : {std::string("small"), std::string(mebibytes(1).value, 'x')}) {
    const std::jthread upload([&] { caller.write(post(body)); });
    EXPECT_TRUE(replica.read_message().body == body);
    replica.write(kOk);
    EXPECT_EQ(caller.read_message().body, "ok");
  }
  EXPECT_EQ(replica.read_to_close(), "") << "an idle connection is closed in the end";
}

TEST_F(Links, BytesThatNoCallAskedForReachNoCaller) {
  Peer caller(url);
  Peer replica = warm_up(caller);
  replica.write("HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n");
  replica.read_to_close();
  caller.write(request());
  accept_call().write(kOk);
  EXPECT_EQ(caller.read_message().status(), 200);
}

TEST_F(Links, APostSurvivesAnIdleConnectionThatWasClosed) {
  Peer caller(url);
  warm_up(caller).close();
  caller.write(post("once"));
  Peer replica = accept();
  EXPECT_EQ(replica.read_message().body, "once");
  replica.write(kOk);
  EXPECT_EQ(caller.read_message().status(), 200);
}

TEST_F(Links, APostThatCrossesACloseIsSentAgain) {
  // The gateway is handed a connection whose close it has not seen yet.
  Fd closed = http::test::connect_to(listeners.at(kFirst).url);
  accept().close();
  http::test::await(closed.get(), POLLRDHUP);
  thread.run([&] {
    dial = [&, usual = dial](const RouteTarget& target, Dialled done) {
      closed ? done(std::move(closed)) : usual(target, std::move(done));
    };
  });
  Peer caller = call(post("once"));
  Peer replica = accept();
  EXPECT_EQ(replica.read_message().body, "once");
  replica.write(kOk);
  EXPECT_EQ(caller.read_message().status(), 200);
}

TEST_F(Links, AnIdempotentCallIsSentOnceMore) {
  Peer caller(url);
  Peer replica = warm_up(caller);
  caller.write(request("PUT /team/web", "Content-Length: 2\r\n") + "hi");
  replica.read_message();
  replica.close();
  replica = accept();
  EXPECT_EQ(replica.read_message().body, "hi");
  replica.close();
  EXPECT_EQ(caller.read_message().status(), 502);
  EXPECT_FALSE(was_dialled());
}

TEST_F(Links, APostThatMayHaveRunIsNotSentAgain) {
  Peer caller(url);
  Peer replica = warm_up(caller);
  caller.write(post("once"));
  replica.read_message();
  replica.close();
  const Message response = caller.read_message();
  EXPECT_EQ(response.status(), 502);
  EXPECT_THAT(response.body, HasSubstr("stoker logs web"));
  EXPECT_FALSE(was_dialled());

  caller.write(request());
  accept_call().write(kOk);
  EXPECT_EQ(caller.read_message().status(), 200) << "a replica that lives on gets calls again";
}

TEST_F(Links, ACallThatEndedItsReplicaGetsTheCauseAndReachesNoOther) {
  set_targets({{.replica = kFirst, .concurrency = 2}, {kSecond}});
  Peer caller(url);
  Peer replica = warm_up(caller);
  caller.write(request());
  replica.read_head();
  listeners.at(kFirst).socket.reset();
  replica.close();
  end_replica();
  const Message response = caller.read_message();
  EXPECT_EQ(response.status(), 502);
  EXPECT_THAT(response.body, HasSubstr("out of memory"));
  EXPECT_FALSE(was_dialled(kSecond));
}

TEST_F(Links, AReplicaThatBrokeGetsNoCallWhileItsCauseIsAwaited) {
  set_targets({{.replica = kFirst, .concurrency = 2}, {kSecond}});
  Peer caller = call(post(""));
  Peer replica = accept_call();
  shutdown(replica.descriptor(), SHUT_WR);
  replica.read_to_close();
  const Peer next = call();
  accept_call(kSecond).write(kOk);
  end_replica();
  EXPECT_THAT(caller.read_message().body, HasSubstr("out of memory"));
  EXPECT_FALSE(was_dialled(kFirst));
}

TEST_F(Links, TheCauseMayComeBeforeTheBreak) {
  Peer caller = call();
  Peer replica = accept_call();
  end_replica();
  set_targets({});
  replica.close();
  EXPECT_THAT(caller.read_message().body, HasSubstr("out of memory"));
  await_load(0, 0);
}

TEST_F(Links, ACallThatReachedNoReplicaGoesToTheNext) {
  listeners.at(kFirst).socket.reset();
  set_targets({{kFirst}, {kSecond}});
  Peer caller = call(post("whole"));
  Peer replica = accept(kSecond);
  EXPECT_EQ(replica.read_message().body, "whole");
  replica.write(kOk);
  EXPECT_EQ(caller.read_message().status(), 200);
}

TEST_F(Links, AReplicaThatCannotBeDialledIsNamedAtTheDeadline) {
  route.policy.queue_timeout = 50ms;
  update_route();
  thread.run(
      [&] { dial = [](const RouteTarget&, Dialled done) { done(fail(ErrorCode::Internal, "no socket")); }; });
  const Message response = call().read_message();
  EXPECT_EQ(response.status(), 504);
  EXPECT_THAT(response.body, HasSubstr("no socket"));
}

TEST_F(Links, ADialMayOutlastItsCall) {
  Dialled late;
  thread.run([&] { dial = [&](const RouteTarget&, Dialled done) { late = std::move(done); }; });
  Peer caller = call();
  await_load(0, 1);
  caller.close();
  await_load(0, 0);
  thread.run([&] { late(http::test::connect_to(listeners.at(kFirst).url)); });
  EXPECT_EQ(accept().read_to_close(), "");
}

TEST_F(Links, AnAnswerThatIsNotHttpIsABadGateway) {
  for (const char* answer :
       {"220 mail ready\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"}) {
    Peer caller = call();
    Peer replica = accept_call();
    replica.write(answer);
    const Message response = caller.read_message();
    EXPECT_EQ(response.status(), 502);
    EXPECT_THAT(response.body, HasSubstr("cannot read the answer"));
  }
}

}  // namespace
}  // namespace stoker::gateway::test
