#include "platform/os/tcp.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <limits>
#include <memory>

#include "base/text.h"
#include "platform/os/file.h"

namespace stoker {
namespace {

constexpr int kFirstProbeSeconds = 5;
constexpr int kProbeIntervalSeconds = 2;
constexpr int kProbes = 5;
static_assert(std::chrono::seconds(kFirstProbeSeconds + kProbes * kProbeIntervalSeconds) == kSilenceLimit);

void set_option(const Fd& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

std::string address_text(const sockaddr_in& address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  inet_ntop(AF_INET, &address.sin_addr, text.data(), text.size());
  return text.data();
}

// Empty if there is none.
std::string link_of_default_route() {
  constexpr std::size_t kMetric = 6;
  constexpr std::size_t kMask = 7;
  const std::string table = read_file("/proc/net/route").value_or("");
  std::string link;
  std::int64_t best_metric = std::numeric_limits<std::int64_t>::max();
  for (const std::string_view row : split(table, '\n')) {
    const std::vector<std::string_view> cells = split(row, '\t');
    if (cells.size() <= kMask || cells[kMask] != "00000000") {
      continue;
    }
    if (const std::int64_t metric = parse_integer(cells[kMetric]).value_or(0); metric < best_metric) {
      best_metric = metric;
      link = cells[0];
    }
  }
  return link;
}

}  // namespace

void send_without_delay(const Fd& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
}

void reset_on_close(const Fd& socket) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void notice_silent_peer(const Fd& socket) {
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, kFirstProbeSeconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, kProbeIntervalSeconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, kProbes);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(kSilenceLimit / 1ms));
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void allow_slow_reader(const Fd& socket) {
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
}

std::optional<std::string> local_address_towards(const std::string& host) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), "1", &hints, &found) != 0) {
    return std::nullopt;
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);
  // Connecting a datagram socket only picks its route.
  const Fd probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_in local{};
  socklen_t size = sizeof local;
  if (connect(probe.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&local), &size) != 0) {
    return std::nullopt;
  }
  return address_text(local);
}

std::string default_local_address() {
  const std::string link = link_of_default_route();
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) == 0) {
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owned(first, freeifaddrs);
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
      if (each->ifa_name == link && each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET) {
        return address_text(*reinterpret_cast<const sockaddr_in*>(each->ifa_addr));
      }
    }
  }
  return "127.0.0.1";
}

}  // namespace stoker
