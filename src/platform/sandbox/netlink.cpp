#include "platform/sandbox/netlink.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/if_link.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace stoker {
namespace {

constexpr std::size_t kMaxRequestBytes = 512;
constexpr std::size_t kMaxReplyBytes = 32768;  // the most that the kernel puts in one datagram of a dump
constexpr int kReplyTimeoutMs = 10'000;
constexpr std::uint16_t kCreate = NLM_F_CREATE | NLM_F_EXCL;

// udev replaces a random hardware address soon after a link appears, which would leave the sandbox with a
// stale ARP entry. It leaves a chosen one alone, and point-to-point links can all have the same.
constexpr HardwareAddress kHostEndAddress{0x02, 's', 't', 'k', 0, 1};

// A message that starts with a `Body`, to which attributes can be added.
template <typename Body>
class Request {
 public:
  Request(std::uint16_t type, std::uint16_t flags, const Body& body) {
    nlmsghdr* header = mnl_nlmsg_put_header(bytes_.data());
    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    *static_cast<Body*>(mnl_nlmsg_put_extra_header(header, sizeof body)) = body;
  }

  nlmsghdr* get() { return reinterpret_cast<nlmsghdr*>(bytes_.data()); }

 private:
  alignas(nlmsghdr) std::array<char, kMaxRequestBytes> bytes_{};
};

Result<> check_link_name(const std::string& name) {
  if (name.empty() || name.size() >= IFNAMSIZ) {
    return fail(ErrorCode::InvalidInput, "the link name \"{}\" must have 1 to {} characters", name,
                IFNAMSIZ - 1);
  }
  return {};
}

// By default a veth gets a pair of queues for each core, which is slow to set up on a large machine.
void put_name_and_one_queue(nlmsghdr* message, const std::string& name) {
  mnl_attr_put_strz(message, IFLA_IFNAME, name.c_str());
  mnl_attr_put_u32(message, IFLA_NUM_TX_QUEUES, 1);
  mnl_attr_put_u32(message, IFLA_NUM_RX_QUEUES, 1);
}

rtmsg route_body(std::uint8_t prefix_length, std::uint8_t scope) {
  return {.rtm_family = AF_INET,
          .rtm_dst_len = prefix_length,
          .rtm_table = RT_TABLE_MAIN,
          .rtm_protocol = RTPROT_STATIC,
          .rtm_scope = scope,
          .rtm_type = RTN_UNICAST};
}

KernelRoute parse_route(const nlmsghdr& message) {
  KernelRoute route;
  route.destination.prefix_length = static_cast<const rtmsg*>(mnl_nlmsg_get_payload(&message))->rtm_dst_len;
  const auto on_attribute = [](const nlattr* attribute, void* data) {
    KernelRoute& parsed = *static_cast<KernelRoute*>(data);
    if (mnl_attr_get_type(attribute) == RTA_DST) {
      parsed.destination.base = ntohl(mnl_attr_get_u32(attribute));
    } else if (mnl_attr_get_type(attribute) == RTA_OIF) {
      parsed.link = static_cast<int>(mnl_attr_get_u32(attribute));
    }
    return MNL_CB_OK;
  };
  mnl_attr_parse(&message, sizeof(rtmsg), on_attribute, &route);
  return route;
}

}  // namespace

Result<Netlink> Netlink::open() {
  return Netlink(
      TRY(take_fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), "open a netlink socket")));
}

int Netlink::ask(nlmsghdr* request, ReplyHandler on_reply) {
  request->nlmsg_seq = ++sequence_;
  if (TEMP_FAILURE_RETRY(send(socket_.get(), request, request->nlmsg_len, 0)) < 0) {
    return -1;
  }
  const auto on_message = [](const nlmsghdr* message, void* handler) {
    (*static_cast<ReplyHandler*>(handler))(*message);
    return MNL_CB_OK;
  };
  alignas(nlmsghdr) std::array<char, kMaxReplyBytes> reply;
  int status = MNL_CB_OK;
  while (status == MNL_CB_OK) {
    pollfd readable{.fd = socket_.get(), .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&readable, 1, kReplyTimeoutMs)) == 0) {
      errno = ETIMEDOUT;
      return -1;
    }
    const ssize_t count = recv(socket_.get(), reply.data(), reply.size(), MSG_DONTWAIT);
    if (count < 0) {
      return -1;
    }
    status = mnl_cb_run(reply.data(), static_cast<std::size_t>(count), sequence_, 0,
                        on_reply ? +on_message : nullptr, &on_reply);
  }
  return status == MNL_CB_STOP ? 0 : -1;
}

Result<> Netlink::add_vxlan(const VxlanLink& link, const Fd& home) {
  TRY(check_link_name(link.name));
  Request request(RTM_NEWLINK, kCreate, ifinfomsg{});
  nlmsghdr* message = request.get();
  mnl_attr_put_strz(message, IFLA_IFNAME, link.name.c_str());
  mnl_attr_put(message, IFLA_ADDRESS, link.address.size(), link.address.data());
  mnl_attr_put_u32(message, IFLA_MTU, static_cast<std::uint32_t>(link.mtu));
  mnl_attr_put_u32(message, IFLA_NET_NS_FD, static_cast<std::uint32_t>(home.get()));
  nlattr* info = mnl_attr_nest_start(message, IFLA_LINKINFO);
  mnl_attr_put_strz(message, IFLA_INFO_KIND, "vxlan");
  nlattr* data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
  mnl_attr_put_u32(message, IFLA_VXLAN_ID, link.id);
  mnl_attr_put_u16(message, IFLA_VXLAN_PORT, htons(static_cast<std::uint16_t>(link.port)));
  mnl_attr_put_u8(message, IFLA_VXLAN_LEARNING, 0);
  // Network cards check the outer checksum, which spares the receiver the inner one.
  mnl_attr_put_u8(message, IFLA_VXLAN_UDP_CSUM, 1);
  mnl_attr_nest_end(message, data);
  mnl_attr_nest_end(message, info);
  return check_call(ask(message), "make a VXLAN link with the id {}", link.id);
}

Result<> Netlink::add_tunnel_destination(int link, const HardwareAddress& receiver, Ipv4 machine,
                                         std::uint32_t id) {
  Request request(
      RTM_NEWNEIGH, kCreate,
      ndmsg{.ndm_family = AF_BRIDGE, .ndm_ifindex = link, .ndm_state = NUD_PERMANENT, .ndm_flags = NTF_SELF});
  mnl_attr_put(request.get(), NDA_LLADDR, receiver.size(), receiver.data());
  mnl_attr_put_u32(request.get(), NDA_DST, htonl(machine));
  mnl_attr_put_u32(request.get(), NDA_VNI, id);
  return check_call(ask(request.get()), "lead a tunnel to {}", ipv4_text(machine));
}

Result<> Netlink::add_neighbour(int link, Ipv4 address, const HardwareAddress& neighbour) {
  Request request(RTM_NEWNEIGH, kCreate,
                  ndmsg{.ndm_family = AF_INET, .ndm_ifindex = link, .ndm_state = NUD_PERMANENT});
  mnl_attr_put_u32(request.get(), NDA_DST, htonl(address));
  mnl_attr_put(request.get(), NDA_LLADDR, neighbour.size(), neighbour.data());
  return check_call(ask(request.get()), "add the neighbour {}", ipv4_text(address));
}

Result<> Netlink::add_veth(const std::string& name, const std::string& peer_name, const Fd& peer_namespace) {
  TRY(check_link_name(name));
  TRY(check_link_name(peer_name));
  Request request(RTM_NEWLINK, kCreate, ifinfomsg{});
  nlmsghdr* message = request.get();
  put_name_and_one_queue(message, name);
  mnl_attr_put(message, IFLA_ADDRESS, kHostEndAddress.size(), kHostEndAddress.data());
  nlattr* info = mnl_attr_nest_start(message, IFLA_LINKINFO);
  mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
  nlattr* data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
  nlattr* peer = mnl_attr_nest_start(message, VETH_INFO_PEER);
  mnl_nlmsg_put_extra_header(message, sizeof(ifinfomsg));
  put_name_and_one_queue(message, peer_name);
  mnl_attr_put_u32(message, IFLA_NET_NS_FD, static_cast<std::uint32_t>(peer_namespace.get()));
  mnl_attr_nest_end(message, peer);
  mnl_attr_nest_end(message, data);
  mnl_attr_nest_end(message, info);
  return check_call(ask(message), "make the veth link {}", name);
}

Result<> Netlink::remove_link(const std::string& name) {
  TRY(check_link_name(name));
  Request request(RTM_DELLINK, 0, ifinfomsg{});
  mnl_attr_put_strz(request.get(), IFLA_IFNAME, name.c_str());
  if (ask(request.get()) < 0 && errno != ENODEV) {
    return fail_errno("delete the link {}", name);
  }
  return {};
}

Result<int> Netlink::link_index(const std::string& name) {
  TRY(check_link_name(name));
  ifreq query{};
  name.copy(query.ifr_name, name.size());
  TRY(check_call(ioctl(socket_.get(), SIOCGIFINDEX, &query), "find the link {}", name));
  return query.ifr_ifindex;
}

Result<> Netlink::make_no_ipv6_address(int link) {
  Request request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = link});
  nlmsghdr* message = request.get();
  nlattr* families = mnl_attr_nest_start(message, IFLA_AF_SPEC);
  nlattr* ipv6 = mnl_attr_nest_start(message, AF_INET6);
  mnl_attr_put_u8(message, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
  mnl_attr_nest_end(message, ipv6);
  mnl_attr_nest_end(message, families);
  if (ask(message) < 0 && errno != EAFNOSUPPORT) {
    return fail_errno("turn off IPv6 on a link");
  }
  return {};
}

Result<> Netlink::set_up(int link) {
  Request request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = link, .ifi_flags = IFF_UP, .ifi_change = IFF_UP});
  return check_call(ask(request.get()), "bring a link up");
}

Result<bool> Netlink::is_running(const std::string& name) {
  TRY(check_link_name(name));
  Request request(RTM_GETLINK, 0, ifinfomsg{});
  mnl_attr_put_strz(request.get(), IFLA_IFNAME, name.c_str());
  unsigned flags = 0;
  const auto read_flags = [&](const nlmsghdr& message) {
    flags = static_cast<const ifinfomsg*>(mnl_nlmsg_get_payload(&message))->ifi_flags;
  };
  TRY(check_call(ask(request.get(), read_flags), "read the state of the link {}", name));
  return (flags & IFF_RUNNING) != 0;
}

Result<> Netlink::add_address(int link, Ipv4 address, Ipv4 peer) {
  Request request(
      RTM_NEWADDR, kCreate,
      ifaddrmsg{.ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = static_cast<std::uint32_t>(link)});
  mnl_attr_put_u32(request.get(), IFA_LOCAL, htonl(address));
  mnl_attr_put_u32(request.get(), IFA_ADDRESS, htonl(peer));
  return check_call(ask(request.get()), "give a link its address");
}

Result<> Netlink::add_subnet_address(int link, Ipv4 address, int prefix_length) {
  Request request(RTM_NEWADDR, kCreate,
                  ifaddrmsg{.ifa_family = AF_INET,
                            .ifa_prefixlen = static_cast<std::uint8_t>(prefix_length),
                            .ifa_index = static_cast<std::uint32_t>(link)});
  mnl_attr_put_u32(request.get(), IFA_LOCAL, htonl(address));
  return check_call(ask(request.get()), "give a link its address");
}

Result<> Netlink::add_route_to(int link, Ipv4 address) {
  Request request(RTM_NEWROUTE, kCreate, route_body(32, RT_SCOPE_LINK));
  mnl_attr_put_u32(request.get(), RTA_DST, htonl(address));
  mnl_attr_put_u32(request.get(), RTA_OIF, static_cast<std::uint32_t>(link));
  return check_call(ask(request.get()), "add a route");
}

Result<> Netlink::add_default_route(int link, Ipv4 gateway) {
  Request request(RTM_NEWROUTE, kCreate, route_body(0, RT_SCOPE_UNIVERSE));
  mnl_attr_put_u32(request.get(), RTA_GATEWAY, htonl(gateway));
  mnl_attr_put_u32(request.get(), RTA_OIF, static_cast<std::uint32_t>(link));
  return check_call(ask(request.get()), "add a default route");
}

Result<std::vector<KernelRoute>> Netlink::routes() {
  std::vector<KernelRoute> routes;
  Request request(RTM_GETROUTE, NLM_F_DUMP, rtmsg{.rtm_family = AF_INET});
  const auto collect = [&](const nlmsghdr& message) { routes.push_back(parse_route(message)); };
  TRY(check_call(ask(request.get(), collect), "list this machine's routes"));
  return routes;
}

}  // namespace stoker
