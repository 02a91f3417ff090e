#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include "platform/os/crypto.h"
#include "platform/os/line_stream.h"
#include "platform/os/packet_channel.h"
#include "platform/os/process.h"

namespace stoker {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Crypto, MatchesTheStandardsExample) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_TRUE(is_digest(digest_of("abc")));
  EXPECT_FALSE(is_digest(digest_of("abc") + "0"));
}

TEST(EventLoop, RunsAgainAfterARunThatLeftItNoWork) {
  EventLoop loop;
  int runs = 0;
  for (int round = 1; round <= 3; ++round) {
    loop.post([&] {
      ++runs;
      loop.stop();
    });
    loop.run();
    EXPECT_EQ(runs, round);
  }
}

TEST(Timer, OneThatIsCancelledAfterItIsDueDoesNotRun) {
  EventLoop loop;
  Timer first(loop);
  Timer cancelled(loop);
  auto destroyed = std::make_unique<Timer>(loop);
  Timer last(loop);
  int ran = 0;
  first.after(-3ms, [&] {
    cancelled.cancel();
    destroyed.reset();
  });
  cancelled.after(-2ms, [&] { ++ran; });
  destroyed->after(-2ms, [&] { ++ran; });
  last.after(1ms, [&] { loop.stop(); });
  loop.run();
  EXPECT_EQ(ran, 0);
}

TEST(LineStream, DeliversLinesLargerThanTheSocketsBufferAndThenTheEnd) {
  EventLoop loop;
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  auto sender = std::make_unique<LineStream>(loop, Fd(ends[0]), LineStream::Handlers{});
  std::vector<std::size_t> sizes;
  const auto on_line = [&](std::string_view line) {
    sizes.push_back(line.size());
    if (line == "end") {
      sender.reset();
    }
  };
  const LineStream receiver(loop, Fd(ends[1]), {on_line, [&] { loop.stop(); }});
  sender->send(std::string(3'000'000, 'x'));
  sender->send("end");
  loop.run();
  EXPECT_THAT(sizes, ElementsAre(3'000'000, 3));
}

TEST(PacketChannel, NamesTheSenderAndHearsItsLastWords) {
  EventLoop loop;
  auto [ours, theirs] = PacketChannel::make_sockets().value();
  std::vector<std::pair<std::string, pid_t>> heard;
  PacketChannel channel(loop, std::move(ours),
                        {[&](std::string_view packet, pid_t sender) { heard.emplace_back(packet, sender); },
                         [&] { loop.stop(); }});
  ASSERT_TRUE(channel.send("never read"));
  ASSERT_TRUE(write_all(theirs.get(), "goodbye"));
  theirs.reset();
  loop.run();
  EXPECT_THAT(heard, ElementsAre(std::pair(std::string("goodbye"), getpid())));
}

TEST(Process, AChildGetsItsInputAndNoOtherDescriptor) {
  const Fd inheritable(open("/dev/null", O_RDONLY));
  EXPECT_EQ(run_program({"sh", "-c", "cat; ls /proc/$$/fd"}, "in\n").value(), "in\n0\n1\n2\n");
  EXPECT_THAT(run_program({"sh", "-c", "echo why >&2; exit 3"}).error().message, HasSubstr("code 3: why"));
  EXPECT_EQ(run_program({"no-such-program"}).error().code, ErrorCode::NotFound);
}

TEST(File, RemovingATreeFollowsNoLinkAndALockHasOneHolder) {
  const TempFolder folder = TempFolder::make().value();
  ASSERT_TRUE(make_folder(folder.path() / "tree"));
  const Fd lock = lock_file(folder.path() / "lock").value();
  std::filesystem::create_symlink(folder.path(), folder.path() / "tree/link");
  EXPECT_TRUE(remove_tree(folder.path() / "tree"));
  EXPECT_THAT(list_folder(folder.path()).value(), ElementsAre("lock"));
  EXPECT_EQ(lock_file(folder.path() / "lock").error().code, ErrorCode::Conflict);
}

}  // namespace
}  // namespace stoker
