#include "platform/sandbox/network.h"

#include <set>
#include <thread>

#include "platform/sandbox/network_test_fixture.h"

namespace stoker {
namespace {

using testing::HasSubstr;
using testing::Not;

class NetworkTest : public NetworkFixture {};

TEST(LinkName, FitsTheKernelsLimitAndStartsWithTheInstance) {
  EXPECT_EQ(link_name("0a1b", *SandboxId::parse("0123456789ab")), "stk0a1b456789ab");
}

TEST_F(NetworkTest, ASandboxReachesTheMachineFromItsOwnAddress) {
  const Fd sandbox = new_namespace();
  const std::string address = must(connect_sandbox(sandbox, "stk0001a", "10.9.0.0/16"));
  const Fd listener = serve(current_namespace(), "10.9.0.1", 80);

  const Fd client = must(dial(sandbox, "10.9.0.1", 80));

  EXPECT_EQ(peer_of(accept_from(listener)), address);
  EXPECT_THAT(run_in(sandbox, {"ip", "route"}), HasSubstr("default via 10.9.0.1 dev eth0"));
}

TEST_F(NetworkTest, OnlyTheLoopbackHasIpv6) {
  const Fd sandbox = new_namespace();
  must(connect_sandbox(sandbox, "stk0001a", "10.9.0.0/16"));

  for (const std::string loopback : {"127.0.0.1", "::1"}) {
    const Fd listener = serve(sandbox, loopback, 80);
    EXPECT_TRUE(dial(sandbox, loopback, 80)) << loopback;
  }
  EXPECT_THAT(run_in(sandbox, {"ip", "-d", "link", "show", "eth0"}), HasSubstr("addrgenmode none"));
  EXPECT_THAT(run({"ip", "-d", "link", "show", "stk0001a"}), HasSubstr("addrgenmode none"));
}

TEST_F(NetworkTest, ConcurrentStartsShareOutEveryAddressOnce) {
  constexpr int kRoom = 13;
  std::vector<Fd> sandboxes(kRoom);
  std::vector<std::string> addresses(kRoom);
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < kRoom; ++i) {
      sandboxes[i] = new_namespace();
      threads.emplace_back([&, i] {
        addresses[i] =
            connect_sandbox(sandboxes[i], fmt::format("stk{:04x}a", i), "10.9.0.0/28").value_or("");
      });
    }
  }

  std::set<std::string> expected;
  for (int last = 2; last <= 14; ++last) {
    expected.insert(fmt::format("10.9.0.{}", last));
  }
  EXPECT_EQ(std::set(addresses.begin(), addresses.end()), expected);
}

TEST_F(NetworkTest, AFullSubnetLeavesNoLinkBehindAndADeletionMakesRoom) {
  const Fd first = new_namespace();
  const Fd second = new_namespace();
  must(connect_sandbox(first, "stk0001a", "10.9.0.0/30"));

  EXPECT_THAT(failure_of(connect_sandbox(second, "stk0001b", "10.9.0.0/30")), HasSubstr("--sandbox-subnet"));
  EXPECT_THAT(run({"ip", "link"}), Not(HasSubstr("stk0001b")));

  must(delete_link("stk0001a"));
  EXPECT_EQ(must(connect_sandbox(second, "stk0001b", "10.9.0.0/30")), "10.9.0.2");
  EXPECT_TRUE(delete_link("stk0001a"));
}

TEST_F(NetworkTest, ANameInUseFailsAndSparesItsOwner) {
  const Fd owner = new_namespace();
  const Fd other_instance = new_namespace();
  must(connect_sandbox(owner, "stk0001a", "10.9.0.0/16"));
  must(connect_sandbox(other_instance, "stk0002a", "10.9.0.0/16"));
  const Fd listener = serve(current_namespace(), "10.9.0.1", 80);

  EXPECT_THAT(failure_of(connect_sandbox(new_namespace(), "stk0001a", "10.9.0.0/16")), HasSubstr("exists"));
  must(delete_link("stk0002a"));

  EXPECT_TRUE(dial(owner, "10.9.0.1", 80));
}

TEST_F(NetworkTest, RefusesWhatIsNoUsableSubnet) {
  EXPECT_THAT(failure_of(check_sandbox_subnet("10.9.0.0")), HasSubstr("not an IPv4 subnet"));
  EXPECT_THAT(failure_of(check_sandbox_subnet("fd00::/64")), HasSubstr("not an IPv4 subnet"));
  EXPECT_THAT(failure_of(check_sandbox_subnet("10.9.0.0/31")), HasSubstr("from 8 to 30"));
  EXPECT_THAT(failure_of(check_sandbox_subnet("10.9.3.4/16")), HasSubstr("write 10.9.0.0/16"));
  EXPECT_THAT(failure_of(check_sandbox_subnet("127.1.0.0/16")), HasSubstr("reserved"));
  EXPECT_THAT(failure_of(check_sandbox_subnet("240.0.0.0/16")), HasSubstr("reserved"));
}

TEST_F(NetworkTest, ASubnetClashesWithRoutesOtherThanDefaultsAndSandboxes) {
  const Fd sandbox = new_namespace();
  must(connect_sandbox(sandbox, "stk0001a", "10.9.0.0/16"));
  run({"ip", "link", "add", "uplink", "up", "type", "veth"});
  run({"ip", "route", "add", "default", "dev", "uplink"});
  run({"ip", "route", "add", "0.0.0.0/1", "dev", "uplink"});
  run({"ip", "route", "add", "10.8.7.0/24", "dev", "uplink"});
  run({"ip", "route", "add", "172.16.0.0/12", "dev", "uplink", "table", "52"});

  EXPECT_EQ(failure_of(check_sandbox_subnet("10.9.0.0/16")), "no failure");
  EXPECT_THAT(failure_of(check_sandbox_subnet("10.8.0.0/16")), HasSubstr("10.8.7.0/24 on uplink"));
  EXPECT_THAT(failure_of(check_sandbox_subnet("172.20.0.0/16")), HasSubstr("172.16.0.0/12"));
}

}  // namespace
}  // namespace stoker
