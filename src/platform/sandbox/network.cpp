#include "platform/sandbox/network.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "platform/os/crypto.h"
#include "platform/os/file.h"
#include "platform/os/log.h"
#include "platform/sandbox/netlink.h"
#include "platform/sandbox/subnet.h"

namespace stoker {
namespace {

constexpr int kLoopbackIndex = 1;
constexpr const char* kInnerLink = "eth0";
constexpr Duration kLinkPollInterval = 200us;
constexpr int kMaxLinkPolls = 10'000;

// The kernel refuses a second route to the same address and drops a route with its link. So the routing table
// is an allocator that every instance and keeper shares, and that no crash can leave stale.
Result<Ipv4> claim_address(Netlink& host, int link, const Subnet& subnet) {
  const std::uint64_t count = subnet.size() - 3;  // less the first, the gateway and the last
  const std::uint64_t start = random_seed() % count;
  for (std::uint64_t step = 0; step < count; ++step) {
    const Ipv4 address = subnet.gateway() + 1 + static_cast<Ipv4>((start + step) % count);
    const Result<> routed = host.add_route_to(link, address);
    if (routed) {
      return address;
    }
    if (routed.error().code != ErrorCode::Conflict) {
      return Failure(routed.error());
    }
  }
  return fail(ErrorCode::Overloaded,
              "all {} addresses of the sandbox subnet {} are taken; give --sandbox-subnet a larger one",
              count, subnet.text());
}

Result<Ipv4> set_up_host_end(Netlink& host, const std::string& name, const Subnet& subnet) {
  const int link = TRY(host.link_index(name));
  TRY(host.make_no_ipv6_address(link));
  TRY(host.add_address(link, subnet.gateway(), subnet.gateway()));
  TRY(host.set_up(link));
  return claim_address(host, link, subnet);
}

Result<> set_up_sandbox_end(const Fd& network_namespace, Ipv4 address, Ipv4 gateway) {
  static_assert(NETLINK_ROUTE == 0, "socket_in makes sockets of protocol 0");
  Netlink inside(TRY(socket_in(network_namespace, AF_NETLINK, SOCK_RAW)));
  const int link = TRY(inside.link_index(kInnerLink));
  TRY(inside.set_up(kLoopbackIndex));
  TRY(inside.make_no_ipv6_address(link));
  TRY(inside.add_address(link, address, gateway));
  TRY(inside.set_up(link));
  return inside.add_default_route(link, gateway);
}

// The end that came up first drops packets until a kernel worker has noticed its peer, and a lost ARP reply
// costs the sandbox a second. Recent kernels do that work when asked, so the first answer is usually yes.
Result<> wait_until_running(Netlink& host, const std::string& link) {
  for (int polls = 0; polls < kMaxLinkPolls; ++polls) {
    if (TRY(host.is_running(link))) {
      return {};
    }
    std::this_thread::sleep_for(kLinkPollInterval);
  }
  return fail(ErrorCode::Timeout, "the link {} did not come up; see what `dmesg` says about it", link);
}

Result<std::string> set_up_ends(Netlink& host, const Fd& network_namespace, const std::string& link,
                                const Subnet& subnet) {
  const Ipv4 address = TRY(set_up_host_end(host, link, subnet));
  TRY(set_up_sandbox_end(network_namespace, address, subnet.gateway()));
  TRY(wait_until_running(host, link));
  return ipv4_text(address);
}

}  // namespace

std::string link_prefix(std::string_view instance) {
  return fmt::format("{}{}", kSandboxLinkPrefix, instance);
}

std::string link_name(std::string_view instance, SandboxId sandbox) {
  const std::string prefix = link_prefix(instance);
  const std::string id = sandbox.text();
  CHECK(prefix.size() < IFNAMSIZ - 1);
  const std::size_t room = std::min(IFNAMSIZ - 1 - prefix.size(), id.size());
  return prefix + id.substr(id.size() - room);
}

Result<> check_sandbox_subnet(std::string_view subnet) {
  const Subnet wanted = TRY(parse_sandbox_subnet(subnet));
  Netlink host = TRY(Netlink::open());
  const std::vector<KernelRoute> routes = TRY(host.routes());
  for (const KernelRoute& route : routes) {
    // VPNs override the default route with its two halves.
    const bool is_default = route.destination.prefix_length <= 1;
    if (is_default || !route.destination.overlaps(wanted)) {
      continue;
    }
    std::array<char, IFNAMSIZ> buffer{};
    const bool link_is_gone = route.link != 0 && if_indextoname(route.link, buffer.data()) == nullptr;
    const std::string_view link = buffer.data();
    if (link_is_gone || link.starts_with(kSandboxLinkPrefix)) {
      continue;
    }
    return fail(ErrorCode::Conflict,
                "the sandbox subnet {} overlaps this machine's route to {}{}{}; give --sandbox-subnet a "
                "private subnet that `ip route` does not show",
                subnet, route.destination.text(), link.empty() ? "" : " on ", link);
  }
  return {};
}

Result<std::string> connect_sandbox(const Fd& network_namespace, const std::string& link,
                                    std::string_view subnet) {
  const Subnet parsed = TRY(parse_sandbox_subnet(subnet));
  Netlink host = TRY(Netlink::open());
  TRY(host.add_veth(link, kInnerLink, network_namespace));
  Result<std::string> address = set_up_ends(host, network_namespace, link, parsed);
  if (!address) {
    log::if_failed(host.remove_link(link));
  }
  return address;
}

Result<> delete_link(const std::string& link) {
  return TRY(Netlink::open()).remove_link(link);
}

Result<std::map<std::string, std::string>> links_by_address() {
  ifaddrs* first = nullptr;
  TRY(check_call(getifaddrs(&first), "list this machine's addresses"));
  std::map<std::string, std::string> links;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto* own = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr);
    if (own != nullptr && own->sin_family == AF_INET) {
      links.emplace(ipv4_text(ntohl(own->sin_addr.s_addr)), entry->ifa_name);
    }
  }
  freeifaddrs(first);
  return links;
}

Result<int> unused_port() {
  const Fd probe = TRY(take_fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  sockaddr_in address{.sin_family = AF_INET};
  socklen_t size = sizeof address;
  TRY(check_call(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size), "find a free port"));
  TRY(check_call(getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size),
                 "read a socket's port"));
  return ntohs(address.sin_port);
}

Result<Fd> socket_in(const Fd& network_namespace, int family, int type) {
  const Fd home = TRY(open_file("/proc/thread-self/ns/net", O_RDONLY));
  TRY(check_call(setns(network_namespace.get(), CLONE_NEWNET), "enter a sandbox's network"));
  Result<Fd> made = take_fd(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket");
  // A thread left behind would make all its later sockets in a tenant's network.
  CHECK(setns(home.get(), CLONE_NEWNET) == 0);
  return made;
}

}  // namespace stoker
