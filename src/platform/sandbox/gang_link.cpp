#include "platform/sandbox/gang_link.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <span>

#include "core/model/spec.h"
#include "platform/os/crypto.h"
#include "platform/sandbox/netlink.h"
#include "platform/sandbox/network.h"
#include "platform/sandbox/socket_address.h"

namespace stoker {
namespace {

constexpr int kTunnelHeaderBytes = 50;  // IPv4, UDP, VXLAN and Ethernet
constexpr int kLargestPacket = 65535;
constexpr std::uint64_t kTunnelIds = 1 << 24;

// Where packets for workers on this machine go. For an ordinary local address the kernel takes a short cut,
// which loses packets between network namespaces, and which cannot be turned off before Linux 6.5.
constexpr Ipv4 kLoopbackBroadcast = 0x7fffffff;

static_assert(kMaxWorkers < (1 << (32 - kGangSubnet.prefix_length)) - 1);

Ipv4 address_of(int rank) {
  return kGangSubnet.base + 1 + static_cast<Ipv4>(rank);
}

std::uint64_t hash_of(std::string_view text) {
  const std::string hex = sha256(text);
  std::uint64_t bits = 0;
  std::from_chars(hex.data(), hex.data() + 2 * sizeof bits, bits, 16);
  return bits;
}

// Each worker has an id of its own, since a node's links cannot share one. They come from the key and not
// from a count, which two clusters on one machine, or a worker that its server has given up for lost, would
// repeat.
std::uint32_t tunnel_id(const GangNetwork& gang, int rank) {
  return static_cast<std::uint32_t>((hash_of(gang.key) + static_cast<std::uint64_t>(rank)) % kTunnelIds);
}

// A worker drops what is not sent to this, which makes it a second password beside the tunnel's id.
HardwareAddress hardware_address(const GangNetwork& gang, int rank) {
  std::uint64_t bits = hash_of(fmt::format("{}/{}", gang.key, rank));
  HardwareAddress address{0x02};  // for one receiver, and not a vendor's
  for (std::uint8_t& byte : std::span(address).subspan(1)) {
    byte = static_cast<std::uint8_t>(bits);
    bits >>= 8;
  }
  return address;
}

// Connecting a UDP socket looks the route up, and sends nothing.
Result<int> mtu_towards(const std::string& node_address) {
  const std::optional<SocketAddress> node = SocketAddress::parse(node_address, kGangTunnelPort);
  if (!node || node->family() != AF_INET) {
    return fail(ErrorCode::InvalidInput, "another worker's node has \"{}\" for its IPv4 address",
                node_address);
  }
  const Fd probe = TRY(take_fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  TRY(check_call(connect(probe.get(), node->get(), node->size), "find a route to another worker's node at {}",
                 node_address));
  int mtu = 0;
  socklen_t size = sizeof mtu;
  TRY(check_call(getsockopt(probe.get(), IPPROTO_IP, IP_MTU, &mtu, &size), "read a route's MTU"));
  return mtu;
}

Result<int> link_mtu(const GangNetwork& gang) {
  std::vector<std::string> others = gang.node_addresses;
  others.erase(others.begin() + gang.rank);
  int smallest = kLargestPacket;
  for (const std::string& node : std::set(others.begin(), others.end())) {
    smallest = std::min(smallest, TRY(mtu_towards(node)));
  }
  return smallest - kTunnelHeaderBytes;
}

// With these there is no ARP, and since the link has no default destination, it sends to nobody else.
Result<> add_peers(Netlink& inside, int link, const GangNetwork& gang) {
  const std::map<std::string, std::string> own_addresses = TRY(links_by_address());
  int rank = 0;
  for (const std::string& node : gang.node_addresses) {
    if (rank != gang.rank) {
      const HardwareAddress peer = hardware_address(gang, rank);
      const Ipv4 machine = parse_ipv4(node).value_or(0);
      const bool is_here = own_addresses.contains(node) || kLoopbackSubnet.contains(machine) ||
                           node == gang.node_addresses[static_cast<std::size_t>(gang.rank)];
      TRY(inside.add_neighbour(link, address_of(rank), peer));
      TRY(inside.add_tunnel_destination(link, peer, is_here ? kLoopbackBroadcast : machine,
                                        tunnel_id(gang, rank)));
    }
    ++rank;
  }
  return {};
}

}  // namespace

std::string gang_address(int rank) {
  return ipv4_text(address_of(rank));
}

Result<> join_gang(const Fd& network_namespace, const GangNetwork& gang) {
  CHECK(gang.rank >= 0 && gang.rank < std::ssize(gang.node_addresses));
  const VxlanLink tunnel{.name = std::string(kGangLink),
                         .address = hardware_address(gang, gang.rank),
                         .mtu = TRY(link_mtu(gang)),
                         .id = tunnel_id(gang, gang.rank),
                         .port = kGangTunnelPort};
  TRY(TRY(Netlink::open()).add_vxlan(tunnel, network_namespace));

  Netlink inside(TRY(socket_in(network_namespace, AF_NETLINK, SOCK_RAW)));
  const int link = TRY(inside.link_index(tunnel.name));
  TRY(inside.make_no_ipv6_address(link));
  TRY(inside.add_subnet_address(link, address_of(gang.rank), kGangSubnet.prefix_length));
  TRY(inside.set_up(link).context(fmt::format("UDP port {}", kGangTunnelPort)));
  return add_peers(inside, link, gang);
}

}  // namespace stoker
