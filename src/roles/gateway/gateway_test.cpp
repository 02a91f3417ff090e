#include "platform/os/clock.h"
#include "roles/gateway/test_rig.h"

namespace stoker::gateway::test {
namespace {

using Admission = Rig;
using Queue = Rig;
using Drain = Rig;

TEST_F(Admission, ACallNeedsItsOwnTenantsToken) {
  Peer caller(url);
  const auto status_of = [&](std::string_view path, std::string_view fields) {
    caller.write(fmt::format("GET {} HTTP/1.1\r\nHost: x\r\n{}\r\n", path, fields));
    return caller.read_message().status();
  };
  EXPECT_EQ(status_of("/team/web", ""), 401);
  EXPECT_EQ(status_of("/team/absent", "Authorization: bearer good\r\n"), 404);
  EXPECT_EQ(status_of("/team/web", "Authorization: bearer gooe\r\n"), 401);
  EXPECT_EQ(status_of("/team/web", "Authorization: Basic good\r\n"), 401);
  EXPECT_EQ(status_of("/team/web", "Authorization: Bearer other\r\n"), 404);
  EXPECT_EQ(status_of("/rival/web", "Authorization: Bearer other\r\n"), 404);
  EXPECT_EQ(status_of("/", "Authorization: Bearer good\r\n"), 404);
  EXPECT_EQ(status_of("/team/web", "Authorization: Bearer good\r\nPrefer: wait=1, respond-async\r\n"), 501);
  EXPECT_EQ(status_of("/team/web/../web", "Authorization: Bearer good\r\n"), 400);
  EXPECT_FALSE(was_dialled());
}

TEST_F(Admission, ARevokedTokenStopsWorkingOnAnOpenConnection) {
  Peer caller = call();
  accept_call().write(kOk);
  EXPECT_EQ(caller.read_message().status(), 200);
  thread.run([&] { gateway->set_tokens({}); });
  caller.write(request());
  const Message response = caller.read_message();
  EXPECT_EQ(response.status(), 401);
  EXPECT_EQ(response.header("WWW-Authenticate"), "Bearer");
}

TEST_F(Admission, TheReplicaSeesTheCallWithoutItsPrefixTokenOrClaims) {
  Peer caller =
      call(request("GET /team/web/a%20b/?c=d",
                   "Connection: Hop, Content-Length\r\nHop: 1\r\nTE: trailers\r\nContent-Length: 0\r\n"
                   "X-Forwarded-For: 192.0.2.1\r\nX_Forwarded_Host: x\r\nForwarded: for=x\r\n"
                   "Proxy-Authorization: x\r\nStoker-Start: fork\r\nKept: yes\r\n"));
  Peer replica = accept();
  EXPECT_EQ(replica.read_head().head,
            "GET /a%20b/?c=d HTTP/1.1\r\nHost: gateway\r\nContent-Length: 0\r\nKept: yes\r\n"
            "Forwarded: for=127.0.0.1;host=\"gateway\";proto=http\r\nX-Forwarded-For: 127.0.0.1\r\n"
            "X-Forwarded-Proto: http\r\nX-Forwarded-Prefix: /team/web\r\n\r\n");
  replica.write(
      "HTTP/1.1 201 Made\r\nConnection: Hop\r\nHop: 1\r\nKeep-Alive: timeout=5\r\nstoker-start: fork\r\n"
      "Set-Cookie: a\r\nSet-Cookie: b\r\nContent-Length: 0\r\n\r\n");
  EXPECT_EQ(caller.read_head().head,
            "HTTP/1.1 201 Made\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nContent-Length: 0\r\nStoker-Start: "
            "warm\r\n\r\n");

  caller.write(request("GET /team/web?q"));
  EXPECT_EQ(replica.read_head().first_line(), "GET /?q HTTP/1.1");
}

TEST_F(Admission, ARefusalReachesACallerThatIsStillUploading) {
  const std::string body(mebibytes(16).value, 'x');
  Peer caller = call(request("POST /team/absent", fmt::format("Content-Length: {}\r\n", body.size())) + body);
  EXPECT_THAT(caller.read_message().body, HasSubstr(R"("code":"not_found")"));
}

TEST_F(Admission, ANameOutlivesTheEndpointThatHadItBefore) {
  const EndpointId old = std::exchange(route.endpoint, EndpointId{6});
  set_targets({{kSecond}});
  thread.run([&] { gateway->remove_route(old); });
  Peer caller = call();
  accept_call(kSecond).write(kOk);
  EXPECT_EQ(caller.read_message().body, "ok");
}

TEST_F(Queue, ACallWaitsForAStartAndReportsIt) {
  set_targets({});
  Peer early = call();
  await_load(1, 0);
  set_targets({{.replica = kFirst, .start = {Tier::Fork, {{"fork", 1500us}, {"enter", 20ms}}}}});
  Peer replica = accept_call();
  Peer late = call();
  await_load(1, 1);

  replica.write(kOk);
  const Message first = early.read_message();
  EXPECT_EQ(first.header("Stoker-Start"), "fork");
  EXPECT_THAT(first.header("Server-Timing"),
              testing::MatchesRegex("queue;dur=[0-9.]+, fork;dur=1.500, enter;dur=20.000"));

  replica.read_head();
  replica.write(kOk);
  const Message second = late.read_message();
  EXPECT_EQ(second.header("Stoker-Start"), "warm");
  EXPECT_THAT(second.header("Server-Timing"), testing::MatchesRegex("queue;dur=[0-9.]+"));
  EXPECT_EQ(await_load(0, 0).targets.at(0).answered, 2);
  EXPECT_FALSE(was_dialled());
}

TEST_F(Queue, AFullQueueRefusesAtOnce) {
  route.policy.max_queue = 1;
  set_targets({});
  const Peer waiting = call();
  await_load(1, 0);
  const Message response = call().read_message();
  EXPECT_EQ(response.status(), 429);
  EXPECT_EQ(response.header("Retry-After"), "1");
  EXPECT_THAT(response.body, HasSubstr("max_queue"));
}

TEST_F(Queue, ARefusalAnswersWaitingAndNewCalls) {
  set_targets({});
  Peer caller = call(post("body"));
  await_load(1, 0);
  route.refusal = {"crash_loop", "it keeps crashing", now() + 1h};
  update_route();
  caller.write(request());
  for (const Message& response : {caller.read_message(), caller.read_message()}) {
    EXPECT_EQ(response.status(), 503);
    EXPECT_EQ(response.body, R"({"error":{"code":"crash_loop","message":"it keeps crashing"}})");
    EXPECT_NEAR(std::stoi(response.header("Retry-After")), 3600, 100);
  }
  await_load(0, 0);
}

TEST_F(Queue, WaitingHasItsOwnDeadline) {
  route.policy.queue_timeout = 20ms;
  route.waiting_for = "no H100 is free";
  set_targets({});
  const Message response = call().read_message();
  EXPECT_EQ(response.status(), 504);
  EXPECT_THAT(response.body, HasSubstr("(no H100 is free); try again, or raise `queue_timeout`"));
  await_load(0, 0);
}

TEST_F(Queue, ACallerThatHangsUpGivesUpItsPlaceOrItsSlot) {
  Peer running = call();
  Peer replica = accept_call();
  Peer waiting = call(post(std::string(20'000, 'x')));  // its hang-up lies behind bytes that are not read
  await_load(1, 1);
  waiting.close();
  await_load(0, 1);
  running.close();
  EXPECT_EQ(replica.read_to_close(), "");
  await_load(0, 0);
}

TEST_F(Queue, RemovingARouteEndsOnlyTheCallsThatWait) {
  Peer running = call();
  Peer replica = accept_call();
  Peer waiting = call();
  await_load(1, 1);
  thread.run([&] { gateway->remove_route(route.endpoint); });
  EXPECT_EQ(waiting.read_message().status(), 404);
  EXPECT_EQ(call().read_message().status(), 404);
  replica.write(kOk);
  EXPECT_EQ(running.read_message().body, "ok");
  EXPECT_EQ(replica.read_to_close(), "");
}

TEST_F(Drain, AReplicaIsDrainedWhenItsLastCallEnds) {
  Peer caller = call();
  Peer replica = accept_call();
  set_targets({{.replica = kFirst, .draining = true}, {.replica = kSecond, .draining = true}});
  const Load load = await_report([](const Load& seen) { return seen.targets.size() == 2; });
  EXPECT_FALSE(load.targets[0].drained);
  EXPECT_TRUE(load.targets[1].drained);
  const Peer waiting = call();
  await_load(1, 1);
  replica.write(kOk);
  EXPECT_TRUE(await_load(1, 0).targets[0].drained);
  EXPECT_EQ(replica.read_to_close(), "");
}

// A thawed server may close its old connections at once, since their time is up.
TEST_F(Drain, AReplicaThatWasParkedComesBackAsNew) {
  Peer caller = call();
  Peer before = accept_call();
  before.write(kOk);
  caller.read_message();
  set_targets({{.replica = kFirst, .draining = true}});
  set_targets({});
  EXPECT_EQ(before.read_to_close(), "");
  caller.write(request());
  await_load(1, 0);

  set_targets({{.replica = kFirst, .start = {Tier::Parked, {{"thaw", 250us}}}}});
  accept_call().write(kOk);

  const Message response = caller.read_message();
  EXPECT_EQ(response.header("Stoker-Start"), "parked");
  EXPECT_THAT(response.header("Server-Timing"), testing::MatchesRegex("queue;dur=[0-9.]+, thaw;dur=0.250"));
  const TargetLoad load = await_load(0, 0).targets.at(0);
  EXPECT_EQ(load.answered, 1);
  EXPECT_FALSE(load.drained);
}

TEST_F(Drain, TheGatewayFinishesTheCallsThatItAccepted) {
  Peer idle = call(request("GET /"));
  idle.read_message();
  Peer running = call();
  Peer replica = accept_call();
  Peer waiting = call();
  await_load(1, 1);
  std::promise<void> done;
  thread.run([&] { gateway->drain(1h, [&] { done.set_value(); }); });
  EXPECT_EQ(idle.read_to_close(), "");
  EXPECT_THROW(call(), std::runtime_error);

  replica.write(kOk);
  replica.read_head();
  const std::future<void> finished = done.get_future();
  EXPECT_EQ(finished.wait_for(0s), std::future_status::timeout);
  replica.write(kOk);
  EXPECT_EQ(running.read_message().header("Connection"), "close");
  EXPECT_EQ(waiting.read_message().body, "ok");
  EXPECT_EQ(finished.wait_for(20s), std::future_status::ready);
}

TEST_F(Drain, TheDeadlineEndsWhatIsLeft) {
  Peer caller = call();
  const Peer replica = accept_call();
  std::promise<void> done;
  thread.run([&] { gateway->drain(10ms, [&] { done.set_value(); }); });
  EXPECT_EQ(done.get_future().wait_for(20s), std::future_status::ready);
  EXPECT_EQ(caller.read_to_close(), "");
}

}  // namespace
}  // namespace stoker::gateway::test
