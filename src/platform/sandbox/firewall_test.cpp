#include "platform/sandbox/firewall.h"

#include <netinet/tcp.h>
#include <unistd.h>

#include "platform/sandbox/network_test_fixture.h"

namespace stoker {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kSubnet = "10.9.0.0/16";
constexpr const char* kMachine = "192.0.2.1";
constexpr const char* kOutside = "192.0.2.2";

// A sandbox, the machine, and an outside host beyond an uplink with a small MTU.
class FirewallTest : public NetworkFixture {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(NetworkFixture::SetUp());
    must(write_setting("/proc/sys/net/ipv4/ip_forward", "0"));
    outside = new_namespace();
    run({"ip", "link", "add", "uplink", "mtu", "1400", "up", "type", "veth", "peer", "name", "lan", "netns",
         fmt::format("/proc/{}/fd/{}", getpid(), outside.get())});
    run({"ip", "address", "add", "192.0.2.1/24", "dev", "uplink"});
    run_in(outside, {"ip", "address", "add", "192.0.2.2/24", "dev", "lan"});
    run_in(outside, {"ip", "link", "set", "lan", "up"});
    run_in(outside, {"ip", "route", "add", "default", "via", kMachine});
    sandbox = new_namespace();
    address = must(connect_sandbox(sandbox, "stk0001a", kSubnet));
  }

  static int segment_size(const Fd& connection) {
    int bytes = 0;
    socklen_t size = sizeof bytes;
    getsockopt(connection.get(), IPPROTO_TCP, TCP_MAXSEG, &bytes, &size);
    return bytes;
  }

  Fd outside;
  Fd sandbox;
  std::string address;
};

TEST_F(FirewallTest, ASandboxReachesTheOutsideAsTheMachineWithSegmentsThatFitTheUplink) {
  must(install_firewall("0001", kSubnet, {}));
  const Fd listener = serve(outside, kOutside, 443);

  const Fd client = must(dial(sandbox, kOutside, 443));
  const Fd server = accept_from(listener);

  EXPECT_EQ(peer_of(server), kMachine);
  EXPECT_LE(segment_size(client), 1360);
  EXPECT_LE(segment_size(server), 1360);
}

TEST_F(FirewallTest, SandboxesCannotReachEachOtherInAnyInstance) {
  must(install_firewall("0001", kSubnet, {}));
  for (const auto& [link, subnet] : {std::pair("stk0001b", kSubnet), std::pair("stk0002a", "10.8.0.0/16")}) {
    const Fd neighbour = new_namespace();
    const std::string neighbours_address = must(connect_sandbox(neighbour, link, subnet));
    const Fd listener = serve(neighbour, neighbours_address, 80);

    EXPECT_THAT(failure_of(dial(sandbox, neighbours_address, 80)), HasSubstr("refused")) << link;
  }
}

TEST_F(FirewallTest, NothingOpensAConnectionToASandbox) {
  must(install_firewall("0001", kSubnet, {}));
  const Fd listener = serve(sandbox, address, 80);

  EXPECT_THAT(failure_of(dial(outside, address, 80)), HasSubstr("refused"));
  EXPECT_THAT(failure_of(dial(current_namespace(), address, 80)), HasSubstr("refused"));
}

TEST_F(FirewallTest, ASandboxReachesWhatTheMachineServesToItsNetwork) {
  must(install_firewall("0001", kSubnet, {}));
  const Fd listener = serve(current_namespace(), "0.0.0.0", 80);

  EXPECT_TRUE(dial(sandbox, "10.9.0.1", 80));
  EXPECT_TRUE(dial(sandbox, kMachine, 80));
}

TEST_F(FirewallTest, APacketFromAnotherAddressIsDropped) {
  must(install_firewall("0001", kSubnet, {}));
  for (const char* scope : {"all", "stk0001a"}) {
    must(write_setting(fmt::format("/proc/sys/net/ipv4/conf/{}/rp_filter", scope), "0"));
  }
  run_in(sandbox, {"ip", "address", "add", "192.0.2.77/32", "dev", "lo"});
  const Fd server = serve(outside, kOutside, 53, SOCK_DGRAM);
  const Fd honest = must(dial(sandbox, kOutside, 53, SOCK_DGRAM));
  const Fd forged = serve(sandbox, "192.0.2.77", 0, SOCK_DGRAM);
  must(connect_to(forged, kOutside, 53));
  must(write_all(honest.get(), "first"));
  ASSERT_EQ(receive(server), "first");

  must(write_all(forged.get(), "forged"));
  must(write_all(honest.get(), "honest"));

  EXPECT_EQ(receive(server), "honest");
}

TEST_F(FirewallTest, LinkLocalAddressesAreRefusedAfterTheAllowedOnes) {
  must(install_firewall("0001", kSubnet,
                        {{"169.254.7.7", 53, true}, {"169.254.8.8", 3128}, {"127.0.0.53", 53}, {"::1", 53}}));

  const std::string rules = run({"nft", "list", "chain", "inet", "stoker_0001", "from_sandbox"});

  EXPECT_THAT(rules, HasSubstr("\t\tip daddr 169.254.7.7 tcp dport 53 accept\n"
                               "\t\tip daddr 169.254.7.7 udp dport 53 accept\n"
                               "\t\tip daddr 169.254.8.8 tcp dport 3128 accept\n"
                               "\t\tip daddr 169.254.0.0/16 goto refuse\n"));
  EXPECT_THAT(rules, Not(HasSubstr("127.0.0.53")));
}

TEST_F(FirewallTest, InstallingAgainReplacesTheRulesAndRemovingLeavesOtherInstances) {
  must(install_firewall("0002", kSubnet, {}));
  const std::string others = run({"nft", "list", "ruleset"});
  must(install_firewall("0001", kSubnet, {}));
  const std::string both = run({"nft", "list", "ruleset"});

  must(install_firewall("0001", kSubnet, {}));
  EXPECT_EQ(run({"nft", "list", "ruleset"}), both);

  must(remove_firewall("0001"));
  EXPECT_EQ(run({"nft", "list", "ruleset"}), others);
  EXPECT_TRUE(remove_firewall("0001"));
}

class IptablesTest : public FirewallTest, public testing::WithParamInterface<const char*> {
 protected:
  std::string forward_chain() { return run({GetParam(), "-w", "-S", "FORWARD"}); }
};

TEST_P(IptablesTest, TrafficPassesAPolicyOfDropButNotTheAdministratorsRules) {
  run({GetParam(), "-w", "-P", "FORWARD", "DROP"});
  run({GetParam(), "-w", "-A", "FORWARD", "-p", "tcp", "--dport", "25", "-j", "REJECT"});
  const std::string before = forward_chain();
  const Fd web = serve(outside, kOutside, 443);
  const Fd mail = serve(outside, kOutside, 25);

  must(install_firewall("0001", kSubnet, {}));
  const std::string installed = forward_chain();
  must(install_firewall("0001", kSubnet, {}));

  EXPECT_EQ(forward_chain(), installed);
  EXPECT_TRUE(dial(sandbox, kOutside, 443));
  EXPECT_THAT(failure_of(dial(sandbox, kOutside, 25)), HasSubstr("refused"));
  must(remove_firewall("0001"));
  EXPECT_EQ(forward_chain(), before);
}

TEST_P(IptablesTest, TrafficPassesALastRuleThatRejectsEverything) {
  run({GetParam(), "-w", "-A", "FORWARD", "-j", "REJECT"});
  const Fd web = serve(outside, kOutside, 443);

  must(install_firewall("0001", kSubnet, {}));

  EXPECT_TRUE(dial(sandbox, kOutside, 443));
}

TEST_P(IptablesTest, AChainThatAcceptsIsLeftAlone) {
  const std::string before = forward_chain();

  must(install_firewall("0001", kSubnet, {}));

  EXPECT_EQ(forward_chain(), before);
}

INSTANTIATE_TEST_SUITE_P(BothKinds, IptablesTest, testing::Values("iptables-nft", "iptables-legacy"));

}  // namespace
}  // namespace stoker
