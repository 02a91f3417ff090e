#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace stoker {

// An IPv4 address as a number, in the machine's byte order.
using Ipv4 = std::uint32_t;

std::optional<Ipv4> parse_ipv4(std::string_view text);
std::string ipv4_text(Ipv4 address);

struct Subnet {
  Ipv4 base = 0;
  int prefix_length = 0;

  std::uint64_t size() const { return std::uint64_t{1} << (32 - prefix_length); }
  bool contains(Ipv4 address) const { return address >= base && address - base < size(); }
  bool overlaps(const Subnet& other) const { return contains(other.base) || other.contains(base); }
  std::string text() const;

  // The machine's own address, as its sandboxes see it.
  Ipv4 gateway() const { return base + 1; }
};

constexpr Subnet kLoopbackSubnet{0x7f000000, 8};
constexpr Subnet kLinkLocalSubnet{0xa9fe0000, 16};

// Refuses a subnet that has no room for a sandbox, or whose addresses have a special meaning.
Result<Subnet> parse_sandbox_subnet(std::string_view text);

}  // namespace stoker
