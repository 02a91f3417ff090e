#include "platform/sandbox/subnet.h"

#include <arpa/inet.h>

#include "base/text.h"

namespace stoker {
namespace {

constexpr int kShortestPrefix = 8;
constexpr int kLongestPrefix = 30;
constexpr Subnet kThisNetwork{0, 8};
constexpr Subnet kMulticastAndReserved{0xe0000000, 3};

}  // namespace

std::optional<Ipv4> parse_ipv4(std::string_view text) {
  in_addr address{};
  if (inet_pton(AF_INET, std::string(text).c_str(), &address) != 1) {
    return std::nullopt;
  }
  return ntohl(address.s_addr);
}

std::string ipv4_text(Ipv4 address) {
  return fmt::format("{}.{}.{}.{}", address >> 24, (address >> 16) & 0xff, (address >> 8) & 0xff,
                     address & 0xff);
}

std::string Subnet::text() const {
  return fmt::format("{}/{}", ipv4_text(base), prefix_length);
}

Result<Subnet> parse_sandbox_subnet(std::string_view text) {
  const auto [address_text, length_text] = cut(text, '/');
  const std::optional<Ipv4> address = parse_ipv4(address_text);
  const std::optional<std::int64_t> length = parse_integer(length_text);
  if (!address || !length) {
    return fail(ErrorCode::InvalidInput, "\"{}\" is not an IPv4 subnet; write one like 10.200.0.0/16", text);
  }
  if (*length < kShortestPrefix || *length > kLongestPrefix) {
    return fail(ErrorCode::InvalidInput, "the sandbox subnet {} must have a prefix length from {} to {}",
                text, kShortestPrefix, kLongestPrefix);
  }
  Subnet subnet{*address, static_cast<int>(*length)};
  subnet.base -= static_cast<Ipv4>(subnet.base % subnet.size());
  if (subnet.base != *address) {
    return fail(ErrorCode::InvalidInput, "{} is not the start of a subnet; write {}", text, subnet.text());
  }
  for (const Subnet& special : {kThisNetwork, kLoopbackSubnet, kLinkLocalSubnet, kMulticastAndReserved}) {
    if (subnet.overlaps(special)) {
      return fail(
          ErrorCode::InvalidInput,
          "the sandbox subnet {} overlaps {}, which is reserved; use a private one like 10.200.0.0/16", text,
          special.text());
    }
  }
  return subnet;
}

}  // namespace stoker
