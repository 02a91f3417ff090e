#include "platform/image/host_names.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/text.h"

namespace stoker {
namespace {

constexpr int kDnsPort = 53;
constexpr std::int64_t kHighestPort = 65535;
constexpr const char* kUpstreamResolvConf = "/run/systemd/resolve/resolv.conf";

bool is_ipv4(const std::string& address) {
  in_addr ignored{};
  return inet_pton(AF_INET, address.c_str(), &ignored) == 1;
}

bool is_loopback(const std::string& address) {
  return address == "::1" || (address.starts_with("127.") && is_ipv4(address));
}

bool needs_a_way_in(const std::string& address) {
  return is_loopback(address) || (address.starts_with("169.254.") && is_ipv4(address));
}

struct ResolvConf {
  std::vector<std::string> servers;
  std::string other_lines;
};

// Leaves out the servers that only IPv6 would reach.
ResolvConf parse_resolv_conf(std::string_view text) {
  ResolvConf conf;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string> words = split_words(line);
    if (words.size() < 2) {
      continue;
    }
    if (words[0] == "nameserver" && (is_ipv4(words[1]) || is_loopback(words[1]))) {
      conf.servers.push_back(words[1]);
    } else if (words[0] == "search" || words[0] == "domain" || words[0] == "options") {
      conf.other_lines += fmt::format("{}\n", trim(line));
    }
  }
  return conf;
}

int default_port(std::string_view scheme) {
  if (scheme.starts_with("socks")) {
    return 1080;
  }
  return scheme == "https" ? 443 : 80;
}

// Lenient where a URL parser is not: proxy variables often lack a scheme, or have a password with a bare "@".
std::pair<std::string, std::optional<std::int64_t>> host_and_port(std::string_view url) {
  const std::size_t scheme_end = url.find("://");
  const bool has_scheme = scheme_end != std::string_view::npos;
  const std::string scheme = has_scheme ? to_lower(url.substr(0, scheme_end)) : "http";
  std::string_view authority = cut(has_scheme ? url.substr(scheme_end + 3) : url, '/').first;
  authority.remove_prefix(authority.rfind('@') + 1);
  auto [name, port] = cut(authority, ':');
  if (authority.starts_with('[')) {
    const auto [inside, rest] = cut(authority.substr(1), ']');
    name = inside;
    port = cut(rest, ':').second;
  }
  return {to_lower(name), port.empty() ? default_port(scheme) : parse_integer(port)};
}

}  // namespace

Result<SandboxResolver> read_resolver(const HostView& host) {
  ResolvConf conf = parse_resolv_conf(TRY(host.read("/etc/resolv.conf")));
  if (conf.servers == std::vector<std::string>{"127.0.0.53"}) {
    // Going straight to systemd-resolved's upstreams needs no relay.
    ResolvConf upstream = parse_resolv_conf(TRY(host.read(kUpstreamResolvConf)));
    if (!upstream.servers.empty()) {
      conf = std::move(upstream);
    }
  }
  if (conf.servers.empty()) {
    conf.servers.emplace_back("127.0.0.1");  // what the C library assumes
  }
  SandboxResolver resolver;
  for (const std::string& server : conf.servers) {
    resolver.resolv_conf += fmt::format("nameserver {}\n", server);
    if (needs_a_way_in(server)) {
      resolver.services.push_back({server, kDnsPort, true});
    }
  }
  resolver.resolv_conf += conf.other_lines;
  return resolver;
}

HostsFile::HostsFile(std::string_view text) {
  for (const std::string_view whole_line : split(text, '\n')) {
    const std::string_view line = trim(cut(whole_line, '#').first);
    const std::vector<std::string> words = split_words(line);
    if (words.size() < 2) {
      continue;
    }
    if (!is_loopback(words[0])) {
      for_sandbox_.append(line).push_back('\n');
    }
    if (needs_a_way_in(words[0])) {
      for (std::size_t i = 1; i < words.size(); ++i) {
        addresses_.emplace(to_lower(words[i]), words[0]);
      }
    }
  }
}

std::string HostsFile::address_of(const std::string& name) {
  // Not ::1 as well: the relay would accept there even if the service does not, and so stop a client from
  // trying the other address.
  if (name == "localhost") {
    return "127.0.0.1";
  }
  const auto known = addresses_.find(name);
  if (known == addresses_.end()) {
    return name;
  }
  const std::string line = fmt::format("{} {}\n", known->second, name);
  if (is_loopback(known->second) && !for_sandbox_.contains(line)) {
    for_sandbox_ += line;
  }
  return known->second;
}

std::optional<HostService> HostsFile::local_service(std::string_view url) {
  const auto [name, port] = host_and_port(url);
  const std::string address = address_of(name);
  if (!needs_a_way_in(address) || !port || *port < 1 || *port > kHighestPort) {
    return std::nullopt;
  }
  return HostService{address, static_cast<int>(*port)};
}

}  // namespace stoker
