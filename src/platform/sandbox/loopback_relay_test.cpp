#include "platform/sandbox/loopback_relay.h"

#include <poll.h>

#include <thread>

#include "platform/sandbox/network_test_fixture.h"

namespace stoker {
namespace {

using testing::HasSubstr;

class LoopbackRelayTest : public NetworkFixture {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(NetworkFixture::SetUp());
    machine = current_namespace();
    sandbox = new_namespace();
    run_in(sandbox, {"ip", "link", "set", "lo", "up"});
  }

  void TearDown() override {
    stop();
    NetworkFixture::TearDown();
  }

  void start(const std::vector<HostService>& services) {
    relay_ = must(LoopbackRelay::start(loop, sandbox, services));
    thread_ = std::thread([this] { loop.run(); });
  }

  void stop() {
    if (thread_.joinable()) {
      loop.post([this] { loop.stop(); });
      thread_.join();
    }
    relay_.reset();
  }

  static void reply(const Fd& server, const SocketAddress& client, std::string_view text) {
    must(check_call(sendto(server.get(), text.data(), text.size(), 0, client.get(), client.size), "reply"));
  }

  EventLoop loop;
  Fd machine;
  Fd sandbox;

 private:
  std::unique_ptr<LoopbackRelay> relay_;
  std::thread thread_;
};

TEST_F(LoopbackRelayTest, AnAnswerFollowsAHalfClose) {
  start({{"127.0.0.1", 3128}, {"::1", 3128}});
  for (const std::string host : {"127.0.0.1", "::1"}) {
    const Fd listener = serve(machine, host, 3128);
    const Fd client = must(dial(sandbox, host, 3128));
    must(write_all(client.get(), "question"));
    shutdown(client.get(), SHUT_WR);

    Fd server = accept_from(listener);
    EXPECT_EQ(must(read_all(server.get(), kibibytes(1))), "question");
    must(write_all(server.get(), "answer"));
    server.reset();

    EXPECT_EQ(must(read_all(client.get(), kibibytes(1))), "answer");
  }
}

TEST_F(LoopbackRelayTest, AReaderThatStallsHoldsUpTheWriterAndLosesNothing) {
  constexpr Bytes kFarMoreThanTheKernelBuffers = mebibytes(256);
  constexpr int kStalledMs = 200;
  const Fd listener = serve(machine, "127.0.0.1", 80);
  start({{"127.0.0.1", 80}});
  const Fd client = must(dial(sandbox, "127.0.0.1", 80));
  const Fd server = accept_from(listener);

  std::string sent;
  pollfd writable{.fd = server.get(), .events = POLLOUT};
  while (poll(&writable, 1, kStalledMs) == 1) {
    ASSERT_LT(std::ssize(sent), kFarMoreThanTheKernelBuffers.value);
    const std::string block = fmt::format("{:30000}", sent.size());
    const ssize_t count = send(server.get(), block.data(), block.size(), MSG_DONTWAIT);
    sent.append(block, 0, static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  }
  shutdown(server.get(), SHUT_WR);

  EXPECT_TRUE(must(read_all(client.get(), kFarMoreThanTheKernelBuffers)) == sent);
}

TEST_F(LoopbackRelayTest, AServiceThatIsDownResetsTheClient) {
  start({{"127.0.0.1", 80}});

  const Result<Fd> client = dial(sandbox, "127.0.0.1", 80);

  EXPECT_THAT(client ? failure_of(read_all(client->get(), kibibytes(1))) : failure_of(client),
              HasSubstr("reset"));
}

TEST_F(LoopbackRelayTest, ConnectionsAreBoundedAndAnEndedOneMakesRoom) {
  const Fd listener = serve(machine, "127.0.0.1", 80);
  start({{"127.0.0.1", 80}});
  std::vector<std::pair<Fd, Fd>> open;
  while (open.size() < LoopbackRelay::kMaxConnections) {
    Fd client = must(dial(sandbox, "127.0.0.1", 80));
    open.emplace_back(std::move(client), accept_from(listener));
  }

  const Result<Fd> extra = dial(sandbox, "127.0.0.1", 80);
  EXPECT_THAT(extra ? failure_of(read_all(extra->get(), kibibytes(1))) : failure_of(extra),
              HasSubstr("reset"));

  open.back().second.reset();
  EXPECT_EQ(receive(open.back().first), "");
  shutdown(open.back().first.get(), SHUT_WR);
  must(write_all(open.front().first.get(), "still here"));
  EXPECT_EQ(receive(open.front().second), "still here");
  const Fd next = must(dial(sandbox, "127.0.0.1", 80));
  must(write_all(accept_from(listener).get(), "welcome"));
  EXPECT_EQ(receive(next), "welcome");
}

TEST_F(LoopbackRelayTest, EachDatagramsReplyGoesToItsOwnClient) {
  const Fd server = serve(machine, "127.0.0.53", 53, SOCK_DGRAM);
  start({{"127.0.0.53", 53}, {"127.0.0.53", 53, true}});
  const Fd first = must(dial(sandbox, "127.0.0.53", 53, SOCK_DGRAM));
  const Fd second = must(dial(sandbox, "127.0.0.53", 53, SOCK_DGRAM));
  SocketAddress first_flow;
  SocketAddress second_flow;
  must(write_all(first.get(), "a"));
  EXPECT_EQ(receive(server, &first_flow), "a");
  must(write_all(second.get(), "b"));
  EXPECT_EQ(receive(server, &second_flow), "b");

  reply(server, second_flow, "for b");
  reply(server, first_flow, "for a");

  EXPECT_EQ(receive(first), "for a");
  EXPECT_EQ(receive(second), "for b");
}

TEST_F(LoopbackRelayTest, NewFlowsReplaceOldOnesPastTheLimit) {
  const Fd server = serve(machine, "127.0.0.1", 53, SOCK_DGRAM);
  start({{"127.0.0.1", 53, true}});
  const std::size_t descriptors_before = must(list_folder("/proc/self/fd")).size();

  for (std::size_t i = 0; i < 3 * LoopbackRelay::kMaxUdpFlows; ++i) {
    const Fd client = must(dial(sandbox, "127.0.0.1", 53, SOCK_DGRAM));
    SocketAddress flow;
    must(write_all(client.get(), std::to_string(i)));
    const std::string question = receive(server, &flow);
    reply(server, flow, question);
    ASSERT_EQ(receive(client), std::to_string(i));
  }

  EXPECT_LE(must(list_folder("/proc/self/fd")).size(), descriptors_before + LoopbackRelay::kMaxUdpFlows);
}

TEST_F(LoopbackRelayTest, OnlyTheNamedLoopbackServicesAnswerAndOnlyWhileItLives) {
  const Fd named = serve(machine, "127.0.0.1", 80);
  const Fd other = serve(machine, "127.0.0.1", 81);
  start({{"127.0.0.1", 80}, {"192.0.2.1", 81}});
  const Fd client = must(dial(sandbox, "127.0.0.1", 80));
  const Fd server = accept_from(named);
  EXPECT_THAT(failure_of(dial(sandbox, "127.0.0.1", 81)), HasSubstr("refused"));

  stop();

  EXPECT_EQ(receive(client), "");
  EXPECT_THAT(failure_of(dial(sandbox, "127.0.0.1", 80)), HasSubstr("refused"));
}

TEST_F(LoopbackRelayTest, APortInUseIsNamed) {
  const Fd taken = serve(sandbox, "127.0.0.1", 80);

  EXPECT_THAT(failure_of(LoopbackRelay::start(loop, sandbox, {{"127.0.0.1", 80}})),
              HasSubstr("port 80 of 127.0.0.1"));
}

}  // namespace
}  // namespace stoker
