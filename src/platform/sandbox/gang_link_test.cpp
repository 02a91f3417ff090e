#include "platform/sandbox/gang_link.h"

#include <unistd.h>

#include "platform/sandbox/firewall.h"
#include "platform/sandbox/network_test_fixture.h"

namespace stoker {
namespace {

using testing::HasSubstr;

constexpr const char* kSubnet = "10.9.0.0/16";
constexpr const char* kNear = "192.0.2.1";
constexpr const char* kFar = "198.51.100.1";

// Two nodes with a router between them. The test runs on the near one.
class GangLinkTest : public NetworkFixture {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(NetworkFixture::SetUp());
    near = current_namespace();
    far = new_namespace();
    router = new_namespace();
    plug_in(near, "192.0.2", "1400");
    plug_in(far, "198.51.100", "1500");
    run_in(router, {"sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward"});
    must(install_firewall("0001", kSubnet, {}));
  }

  void plug_in(const Fd& node, const std::string& prefix, const std::string& mtu) const {
    const std::string port = "port" + mtu;
    run_in(router, {"ip", "link", "add", port, "mtu", mtu, "up", "type", "veth", "peer", "name", "uplink",
                    "mtu", mtu, "netns", fmt::format("/proc/{}/fd/{}", getpid(), node.get())});
    run_in(router, {"ip", "address", "add", prefix + ".254/24", "dev", port});
    run_in(node, {"ip", "address", "add", prefix + ".1/24", "dev", "uplink"});
    run_in(node, {"ip", "link", "set", "uplink", "up"});
    run_in(node, {"ip", "route", "add", "default", "via", prefix + ".254"});
  }

  Fd worker(const std::string& key, int rank, const std::vector<std::string>& nodes) const {
    Fd made = new_namespace();
    CHECK(setns((nodes.at(static_cast<std::size_t>(rank)) == kFar ? far : near).get(), CLONE_NEWNET) == 0);
    const Result<> joined = join_gang(made, {key, rank, nodes});
    CHECK(setns(near.get(), CLONE_NEWNET) == 0);
    must(joined);
    return made;
  }

  static void send_from(const Fd& network, const std::string& host, int port, std::string_view text) {
    must(write_all(must(dial(network, host, port, SOCK_DGRAM)).get(), text));
  }

  Fd near;
  Fd far;
  Fd router;
};

TEST_F(GangLinkTest, WorkersReachEachOtherOnOneNodeAndThroughARouter) {
  const std::vector<std::string> nodes{kNear, kNear, kFar};
  const std::array workers{worker("a", 0, nodes), worker("a", 1, nodes), worker("a", 2, nodes)};

  for (const auto& [from, to] : {std::pair(0U, 1U), std::pair(1U, 2U), std::pair(2U, 0U)}) {
    const Fd listener = serve(workers.at(to), "0.0.0.0", 80);
    const Fd client = must(dial(workers.at(from), gang_address(static_cast<int>(to)), 80));
    EXPECT_EQ(peer_of(accept_from(listener)), gang_address(static_cast<int>(from)));
  }
  EXPECT_THAT(run_in(workers[0], {"ip", "link", "show", "gang0"}), HasSubstr("mtu 1350"));
}

TEST_F(GangLinkTest, AWorkerThatIsEarlyConnectsOnceItsPeerHasJoined) {
  const std::vector<std::string> nodes{kNear, kFar};
  const Fd early = worker("a", 1, nodes);
  const Fd client = must(socket_in(early, AF_INET, SOCK_STREAM));
  ASSERT_THAT(failure_of(connect_to(client, gang_address(0), 80)), HasSubstr("in progress"));

  const Fd late = worker("a", 0, nodes);

  EXPECT_EQ(peer_of(accept_from(serve(late, "0.0.0.0", 80))), gang_address(1));
}

// In these a message that should be lost goes first, along the same path as one that should arrive.
TEST_F(GangLinkTest, AWorkerHearsNothingFromAnotherRunAtTheSameAddresses) {
  for (const std::vector<std::string>& nodes :
       {std::vector<std::string>{kNear, kFar}, std::vector<std::string>{"127.0.0.1", "127.0.0.1"}}) {
    const Fd listening = worker("new" + nodes[0], 0, nodes);
    const Fd peer = worker("new" + nodes[0], 1, nodes);
    const Fd stale = worker("old" + nodes[0], 1, nodes);
    const Fd inbox = serve(listening, "0.0.0.0", 53, SOCK_DGRAM);

    send_from(stale, gang_address(0), 53, "stale");
    send_from(peer, gang_address(0), 53, "peer");

    EXPECT_EQ(receive(inbox), "peer");
  }
}

TEST_F(GangLinkTest, ASandboxCannotSendToAnyNodesTunnelPort) {
  const Fd sandbox = new_namespace();
  must(connect_sandbox(sandbox, "stk0001a", kSubnet));
  const Fd near_port = serve(near, "0.0.0.0", kGangTunnelPort, SOCK_DGRAM);
  const Fd far_port = serve(far, "0.0.0.0", kGangTunnelPort, SOCK_DGRAM);

  for (const char* node : {"10.9.0.1", kNear, kFar}) {
    send_from(sandbox, node, kGangTunnelPort, "from a sandbox, this is");
  }
  send_from(router, kNear, kGangTunnelPort, "from the outside");
  send_from(near, kFar, kGangTunnelPort, "from a node");

  EXPECT_EQ(receive(near_port), "from the outside");
  EXPECT_EQ(receive(far_port), "from a node");
}

TEST_F(GangLinkTest, ANodeDropsFramesForManyReceivers) {
  const Fd port = serve(near, "0.0.0.0", kGangTunnelPort, SOCK_DGRAM);
  const std::string header(8, 'v');

  send_from(far, kNear, kGangTunnelPort, header + "\xff\xff\xff\xff\xff\xff");
  send_from(far, kNear, kGangTunnelPort, header + "\x02rank0");

  EXPECT_EQ(receive(port), header + "\x02rank0");
}

TEST_F(GangLinkTest, SaysWhyAWorkerCannotJoin) {
  EXPECT_THAT(failure_of(join_gang(new_namespace(), {"a", 0, {kNear, "node-b"}})), HasSubstr("\"node-b\""));
  {
    const Fd squatter = serve(near, "0.0.0.0", kGangTunnelPort, SOCK_DGRAM);
    EXPECT_THAT(failure_of(join_gang(new_namespace(), {"b", 0, {kNear, kFar}})), HasSubstr("UDP port 4793"));
  }
  run({"ip", "route", "delete", "default"});
  EXPECT_THAT(failure_of(join_gang(new_namespace(), {"c", 0, {kNear, kFar}})),
              HasSubstr("route to another worker's node at 198.51.100.1"));
}

TEST_F(GangLinkTest, TheLargestGangFits) {
  const std::vector<std::string> nodes = [] {
    std::vector<std::string> all(4096, kFar);
    all.front() = kNear;
    return all;
  }();
  const Fd first = worker("a", 0, nodes);
  const Fd last = worker("a", 4095, nodes);
  const Fd listener = serve(last, "0.0.0.0", 80);

  EXPECT_EQ(failure_of(dial(first, gang_address(4095), 80)), "no failure");
}

}  // namespace
}  // namespace stoker
