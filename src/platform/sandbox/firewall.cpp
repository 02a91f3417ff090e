#include "platform/sandbox/firewall.h"

#include "base/text.h"
#include "platform/os/file.h"
#include "platform/os/log.h"
#include "platform/os/process.h"
#include "platform/sandbox/firewall_iptables.h"
#include "platform/sandbox/gang_link.h"
#include "platform/sandbox/network.h"
#include "platform/sandbox/subnet.h"

namespace stoker {
namespace {

constexpr const char* kForwardingSetting = "/proc/sys/net/ipv4/ip_forward";

// `from_sandbox` runs before any destination NAT, so it judges the address that the sandbox asked for.
// Invalid packets are dropped because NAT would pass them on with the sandbox's own address.
//
// No sandbox may write into gangs' tunnels. They are not tracked, or a sandbox that sent from their port
// would get their packets as its replies. Bit 135 marks a frame inside for many receivers: no worker sends
// one, and it would get in without the receiver's hardware address.
constexpr std::string_view kTable = R"(table inet stoker_{instance} {{
  chain refuse {{
    meta l4proto tcp reject with tcp reset
    reject with icmpx type admin-prohibited
  }}
  chain from_sandbox {{
    meta nfproto != ipv4 drop
    fib saddr . iif oif missing drop
    udp dport {tunnel_port} goto refuse
    ip daddr {gateway} accept
    ip daddr {subnet} goto refuse
{exceptions}    ip daddr {link_local} goto refuse
  }}
  chain tunnels_in {{
    type filter hook prerouting priority raw; policy accept;
    udp dport {tunnel_port} notrack @th,135,1 1 drop
  }}
  chain tunnels_out {{
    type filter hook output priority raw; policy accept;
    udp dport {tunnel_port} notrack
  }}
  chain prerouting {{
    type filter hook prerouting priority mangle; policy accept;
    iifname "{ours}*" jump from_sandbox
  }}
  chain forwarded {{
    type filter hook forward priority filter; policy accept;
    iifname "{ours}*" oifname "{any}*" goto refuse
    iifname "{ours}*" ct state invalid drop
    iifname "{ours}*" tcp flags & (syn | rst) == syn tcp option maxseg size set rt mtu
    oifname "{ours}*" tcp flags & (syn | rst) == syn tcp option maxseg size set rt mtu
    oifname "{ours}*" ct state established,related accept
    oifname "{ours}*" ct state invalid drop
    oifname "{ours}*" goto refuse
  }}
  chain from_machine {{
    type filter hook output priority filter; policy accept;
    oifname "{ours}*" ct state new goto refuse
  }}
  chain postrouting {{
    type nat hook postrouting priority srcnat; policy accept;
    ip saddr {subnet} oifname != "{any}*" masquerade
  }}
}}
)";

// Adding the table first makes it no error if there is none.
std::string table_removal(std::string_view instance) {
  return fmt::format("add table inet stoker_{0}\ndelete table inet stoker_{0}\n", instance);
}

std::string link_local_exceptions(const std::vector<HostService>& allowed) {
  std::string rules;
  for (const HostService& service : allowed) {
    const std::optional<Ipv4> address = parse_ipv4(service.address);
    if (!address || !kLinkLocalSubnet.contains(*address)) {
      continue;
    }
    rules += fmt::format("    ip daddr {} tcp dport {} accept\n", ipv4_text(*address), service.port);
    if (service.udp) {
      rules += fmt::format("    ip daddr {} udp dport {} accept\n", ipv4_text(*address), service.port);
    }
  }
  return rules;
}

Result<> turn_on_forwarding() {
  const std::string setting = TRY(read_file(kForwardingSetting));
  if (trim(setting) != "0") {
    return {};
  }
  TRY(write_setting(kForwardingSetting, "1").context("sandboxes need net.ipv4.ip_forward=1"));
  log::info("turned on IPv4 forwarding (net.ipv4.ip_forward), which sandboxes need to reach the network");
  return {};
}

}  // namespace

Result<std::string> firewall_rules(std::string_view instance, std::string_view subnet,
                                   const std::vector<HostService>& allowed) {
  const Subnet parsed = TRY(parse_sandbox_subnet(subnet));
  return table_removal(instance) +
         fmt::format(kTable, fmt::arg("instance", instance), fmt::arg("ours", link_prefix(instance)),
                     fmt::arg("any", kSandboxLinkPrefix), fmt::arg("subnet", parsed.text()),
                     fmt::arg("gateway", ipv4_text(parsed.gateway())),
                     fmt::arg("tunnel_port", kGangTunnelPort),
                     fmt::arg("link_local", kLinkLocalSubnet.text()),
                     fmt::arg("exceptions", link_local_exceptions(allowed)));
}

Result<> install_firewall(std::string_view instance, std::string_view subnet,
                          const std::vector<HostService>& allowed) {
  const std::string rules = TRY(firewall_rules(instance, subnet, allowed));
  TRY(run_program({"nft", "-f", "-"}, rules)
          .context("cannot set up the sandboxes' firewall (`stoker doctor` shows what is missing)"));
  TRY(allow_in_iptables(link_prefix(instance)).context("cannot let sandboxes' traffic through iptables"));
  return turn_on_forwarding();
}

Result<> remove_firewall(std::string_view instance) {
  Result<> exceptions_removed = remove_from_iptables(link_prefix(instance));
  TRY(run_program({"nft", "-f", "-"}, table_removal(instance))
          .context("cannot remove the sandboxes' firewall"));
  return exceptions_removed;
}

}  // namespace stoker
