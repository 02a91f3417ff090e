#include "roles/gateway/relay_pool.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>

#include "platform/os/file.h"
#include "protocol/relay_messages.h"

namespace stoker {
namespace {

constexpr NodeId kNode{1};
constexpr ReplicaId kReplica{2};

// The test plays the agent.
class Relaying : public testing::Test {
 protected:
  Fd add_connection(NodeId node = kNode) {
    std::array<int, 2> ends{};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) == 0);
    pool.add(node, Fd(ends[1]));
    return Fd(ends[0]);
  }

  void dial() {
    pool.dial(kNode, kReplica, [this](Result<Fd> socket) {
      results.push_back(std::move(socket));
      loop.stop();
    });
  }

  static std::string received(const Fd& socket) {
    std::string bytes(kMaxRelayLine, '\0');
    const ssize_t count = recv(socket.get(), bytes.data(), bytes.size(), 0);
    return bytes.substr(0, count > 0 ? static_cast<std::size_t>(count) : 0);
  }

  EventLoop loop;
  RelayPool pool{loop};
  std::vector<Result<Fd>> results;
};

TEST_F(Relaying, ABindingSaysHowManyMoreCallsWaitAndGoesOnlyToItsOwnNode) {
  dial();
  dial();
  dial();
  EXPECT_EQ(received(add_connection(NodeId{9})), "");
  const Fd agent = add_connection();
  EXPECT_EQ(received(agent), binding_line({kReplica, 2}));

  ASSERT_TRUE(write_all(agent.get(), answer_line({}) + "early"));
  loop.run();
  EXPECT_EQ(received(results.at(0).value()), "early");
}

TEST_F(Relaying, ARefusalFailsTheDialWithItsCause) {
  const Fd agent = add_connection();
  dial();
  ASSERT_TRUE(write_all(agent.get(), answer_line(fail(ErrorCode::Unavailable, "it is gone"))));
  loop.run();
  EXPECT_EQ(results.at(0).error().message, "it is gone");
}

TEST_F(Relaying, AConnectionThatBreaksIsReplacedByTheNext) {
  Fd broken = add_connection();
  dial();
  broken.reset();
  const Fd agent = add_connection();
  Watch watch(loop, agent.get());
  watch.when_readable([&] { EXPECT_TRUE(write_all(agent.get(), answer_line({}))); });
  loop.run();
  EXPECT_TRUE(results.at(0));
}

TEST_F(Relaying, ANodeThatLeavesFailsItsDialsAtOnce) {
  const Fd agent = add_connection();
  dial();
  dial();
  pool.remove(kNode);
  ASSERT_EQ(results.size(), 2U);
  EXPECT_FALSE(results[0] || results[1]);
}

}  // namespace
}  // namespace stoker
