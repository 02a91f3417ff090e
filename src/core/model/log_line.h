#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/units.h"

namespace stoker {

constexpr std::size_t kMaxLogLineBytes = 8192;  // a longer line is split

enum class LogStream : std::uint8_t { Stdout, Stderr, Stoker };

struct LogLine {
  std::int64_t number =
      0;  // grows within a sandbox on the way to the server, and within an endpoint after it
  Time time;
  std::string origin;  // a replica's id, "template" or "build"
  LogStream stream = LogStream::Stdout;
  std::string text;  // valid UTF-8, without its newline
};

}  // namespace stoker
