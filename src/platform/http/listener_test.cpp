#include "platform/http/listener.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "platform/http/test_peer.h"

namespace stoker::http {
namespace {

using testing::HasSubstr;

std::string address_of(const Listener& listener) {
  return listener.url.substr(std::string_view("http://").size());
}

TEST(Listener, IsNotInheritedAndKnowsItsPort) {
  const Listener listener = listen_on("localhost:0").value();
  EXPECT_THAT(listener.url, testing::MatchesRegex("http://127.0.0.1:[1-9][0-9]+"));
  EXPECT_EQ(fcntl(listener.socket.get(), F_GETFD), FD_CLOEXEC);
}

TEST(Listener, NamesTheProcessThatHasThePort) {
  const Listener first = listen_on("127.0.0.1:0").value();
  const Error error = listen_on(address_of(first)).error();
  EXPECT_EQ(error.code, ErrorCode::Conflict);
  EXPECT_THAT(error.message, HasSubstr(address_of(first) + ": the port is in use"));
  EXPECT_THAT(error.message, HasSubstr(fmt::format("(pid {})", getpid())));
}

TEST(Listener, BindsAgainWhileOldConnectionsRemain) {
  Listener first = listen_on("127.0.0.1:0").value();
  test::Peer client(first.url);
  test::Peer::accept(first).close();
  first.socket.reset();
  EXPECT_TRUE(listen_on(address_of(first)));
}

TEST(Listener, RefusesBadText) {
  for (const char* text : {"", "7700", ":7700", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "::1:7700",
                           "[::1]", "http://127.0.0.1:7700"}) {
    const Result<Listener> listener = listen_on(text);
    ASSERT_FALSE(listener) << text;
    EXPECT_THAT(listener.error().message, HasSubstr("write HOST:PORT"));
  }
}

}  // namespace
}  // namespace stoker::http
