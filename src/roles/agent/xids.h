#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stoker {

enum class XidKind : std::uint8_t {
  Application,  // a program's own fault. Any tenant can cause one, so it never counts against the GPU.
  Notice,       // work can go on
  Unclear,      // the driver's own advice and a diagnostic decide
  Stuck,        // likewise, and what runs on the GPU must start again
  Hardware,
};

// One of the errors that NVIDIA's driver reports by number.
struct Xid {
  int code = 0;
  XidKind kind = XidKind::Unclear;
  std::string_view meaning;
  std::string_view remedy;  // of a hardware fault
};

Xid look_up_xid(int code);

// "Xid 79 (the GPU has fallen off the bus)".
std::string describe(const Xid& xid);

}  // namespace stoker
