#include "platform/os/splice.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <future>
#include <thread>

#include "platform/os/file.h"
#include "platform/os/line_reader.h"

namespace stoker {
namespace {

// A blocking end for the test, and one for the code under test.
std::pair<Fd, Fd> socket_pair() {
  std::array<int, 2> ends{};
  CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  return {Fd(ends[0]), Fd(ends[1])};
}

class Splicing : public testing::Test {
 protected:
  void start(Splice::Ending ending) {
    splice_.emplace(loop_, std::move(client_.second), std::move(service_.second), ending, [this] {
      splice_.reset();
      ended_.set_value();
    });
    thread_ = std::jthread([this] { loop_.run(); });
  }

  void TearDown() override { loop_.stop(); }

  Fd& client() { return client_.first; }
  Fd& service() { return service_.first; }
  bool ends() { return ended_.get_future().wait_for(30s) == std::future_status::ready; }

 private:
  std::pair<Fd, Fd> client_ = socket_pair();
  std::pair<Fd, Fd> service_ = socket_pair();
  EventLoop loop_;
  std::optional<Splice> splice_;
  std::promise<void> ended_;
  std::jthread thread_;
};

TEST_F(Splicing, PassesOnAHalfCloseAndTheAnswerAfterIt) {
  start(Splice::Ending::BothSides);
  ASSERT_TRUE(write_all(client().get(), "question"));
  shutdown(client().get(), SHUT_WR);
  EXPECT_EQ(read_all(service().get(), kibibytes(1)), "question");
  ASSERT_TRUE(write_all(service().get(), "answer"));
  service().reset();
  EXPECT_EQ(read_all(client().get(), kibibytes(1)), "answer");
  EXPECT_TRUE(ends());
}

TEST_F(Splicing, EndsWithAClientThatHasGoneThoughTheServiceStays) {
  start(Splice::Ending::Client);
  client().reset();
  EXPECT_TRUE(ends());
}

TEST_F(Splicing, DeliversARefusalFromAServiceThatClosedWithoutReading) {
  ASSERT_TRUE(write_all(client().get(), "a long upload"));
  ASSERT_TRUE(write_all(service().get(), "no"));
  service().reset();
  start(Splice::Ending::Client);
  std::string answer(2, '\0');
  EXPECT_EQ(recv(client().get(), answer.data(), answer.size(), MSG_WAITALL), 2);
  EXPECT_EQ(answer, "no");
  EXPECT_TRUE(ends());
}

TEST(LineReader, LeavesWhatFollowsTheLineAndRefusesALongOne) {
  for (const std::size_t limit : {4, 3}) {
    auto [peer, own] = socket_pair();
    ASSERT_TRUE(write_all(peer.get(), "yes\nrest"));
    peer.reset();
    EventLoop loop;
    std::optional<std::string> heard;
    LineReader reader(loop, std::move(own), limit, [&](std::optional<std::string> line) {
      heard = std::move(line);
      loop.stop();
    });
    loop.run();
    EXPECT_EQ(heard.value_or("nothing"), limit == 4 ? "yes" : "nothing");
    EXPECT_TRUE(read_all(reader.release().get(), kibibytes(1)).value().ends_with("rest"));
  }
}

}  // namespace
}  // namespace stoker
