#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/units.h"

namespace stoker {

constexpr std::size_t kMaxLogLineBytes = 8192;  // a longer line is split

enum class LogStream : std::uint8_t { Stdout, Stderr, Stoker };

// None is for a line that was split, and for a last one that was left unfinished.
enum class LineEnd : std::uint8_t { Newline, Return, ReturnNewline, None };

struct LogLine {
  std::int64_t number =
      0;  // grows within a sandbox on the way to the server, and within an endpoint after it
  Time time;
  std::string origin;  // a replica's id, "template" or "build"
  LogStream stream = LogStream::Stdout;
  std::string text;  // valid UTF-8, without its end
  LineEnd end = LineEnd::Newline;
  // What came before the text and makes no line of its own: carriage returns that ended nothing, and the
  // newline of a CRLF whose line had been passed on already.
  std::string lead;

  // Such a line is there for its lead alone, and is not one for a reader of the log.
  bool is_filler() const { return text.empty() && end == LineEnd::None; }
};

}  // namespace stoker
