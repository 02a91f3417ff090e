#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/result.h"
#include "platform/os/fd.h"
#include "platform/sandbox/subnet.h"

struct nlmsghdr;  // NOLINT(readability-identifier-naming)

namespace stoker {

struct KernelRoute {
  Subnet destination;
  int link = 0;  // zero if it has none, or several
};

using HardwareAddress = std::array<std::uint8_t, 6>;

struct VxlanLink {
  std::string name;
  HardwareAddress address{};
  int mtu = 0;
  std::uint32_t id = 0;  // of the packets that it takes
  int port = 0;
};

// Changes the links, addresses and routes of one network namespace. What exists already is a Conflict.
class Netlink {
 public:
  // `socket` is a NETLINK_ROUTE socket; the namespace that it was made in is the one changed.
  explicit Netlink(Fd socket) : socket_(std::move(socket)) {}
  static Result<Netlink> open();  // for the calling thread's namespace

  // The link is made in `home`, and sends and receives its UDP packets here. It learns no destinations.
  Result<> add_vxlan(const VxlanLink& link, const Fd& home);
  Result<> add_tunnel_destination(int link, const HardwareAddress& receiver, Ipv4 machine, std::uint32_t id);
  Result<> add_neighbour(int link, Ipv4 address, const HardwareAddress& neighbour);

  Result<> add_veth(const std::string& name, const std::string& peer_name, const Fd& peer_namespace);
  Result<> remove_link(const std::string& name);  // fine if it is gone
  Result<int> link_index(const std::string& name);

  // Must come before `set_up`. Fine on a kernel without IPv6.
  Result<> make_no_ipv6_address(int link);
  Result<> set_up(int link);
  Result<bool> is_running(const std::string& name);

  // A /32. Unless `peer` is the same address, the kernel adds a route to it.
  Result<> add_address(int link, Ipv4 address, Ipv4 peer);
  Result<> add_subnet_address(int link, Ipv4 address, int prefix_length);
  Result<> add_route_to(int link, Ipv4 address);
  Result<> add_default_route(int link, Ipv4 gateway);
  Result<std::vector<KernelRoute>> routes();  // of every IPv4 table

 private:
  using ReplyHandler = std::function<void(const nlmsghdr&)>;

  // Gives 0, or -1 and sets errno, as a system call does.
  int ask(nlmsghdr* request, ReplyHandler on_reply = {});

  Fd socket_;
  std::uint32_t sequence_ = 0;
};

}  // namespace stoker
