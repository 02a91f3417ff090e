#include "cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "platform/os/clock.h"
#include "platform/os/fd.h"

namespace stoker::cli {
namespace {

constexpr Duration kRedrawInterval = 100ms;
constexpr Duration kPlainProgressInterval = 5s;
constexpr std::size_t kColumnGap = 2;

// Of a sequence such as a colour (ECMA-48, 5.4), or 0. Any other is harmless once it has lost its ESC.
std::size_t control_sequence_length(std::string_view text) {
  if (!text.starts_with("\x1b[")) {
    return 0;
  }
  const auto* last = std::ranges::find_if(text.substr(2), [](char byte) { return byte < ' ' || byte > '?'; });
  const bool is_complete = last != text.end() && *last >= '@' && *last <= '~';
  return is_complete ? static_cast<std::size_t>(last - text.begin()) + 1 : 0;
}

bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

// Where a character that still lacks bytes starts, or else the size.
std::size_t end_of_whole_characters(std::string_view text) {
  for (std::size_t have = 1; have <= std::min<std::size_t>(3, text.size()); ++have) {
    const char byte = text[text.size() - have];
    if (!is_continuation(byte)) {
      const bool lacks_bytes = std::cmp_greater(std::countl_one(static_cast<unsigned char>(byte)), have);
      return text.size() - (lacks_bytes ? have : 0);
    }
  }
  return text.size();
}

std::size_t width_of(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, is_continuation));
}

Result<> write_to(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, text.data(), text.size()));
    if (count < 0) {
      return errno == EPIPE ? silent_failure() : fail_errno("write the output");
    }
    text.remove_prefix(static_cast<std::size_t>(count));
  }
  return {};
}

void write_progress(std::string_view text) {
  // There is nowhere left to say that this failed.
  std::ignore = write_to(STDERR_FILENO, text);
}

std::string as_line(std::string text) {
  return text.ends_with('\n') ? text : text + '\n';
}

}  // namespace

std::string printable(std::string_view text) {
  const std::string valid = to_valid_utf8(text);
  std::string shown;
  for (std::string_view rest = valid; !rest.empty();) {
    const auto byte = static_cast<unsigned char>(rest.front());
    std::size_t length = std::max<std::size_t>(control_sequence_length(rest), 1);
    if (byte == 0xc2 && static_cast<unsigned char>(rest[1]) < 0xa0) {
      length = 2;  // U+0080 to U+009F, the second set of controls
    } else if (byte == '\r' && rest.size() > 1 && rest[1] != '\n') {
      shown += ' ';  // between the frames of a progress bar
    } else if ((byte >= ' ' && byte != 0x7f) || byte == '\n' || byte == '\t') {
      shown += rest.front();
    }
    rest.remove_prefix(length);
  }
  return shown;
}

Result<> print_result(std::string_view text) {
  return write_to(STDOUT_FILENO, as_line(printable(text)));
}

Result<> print_json(std::string_view json) {
  BodyPrinter printer(STDOUT_FILENO);
  TRY(printer.write(json));
  return printer.finish(/*is_text=*/true);
}

void print_progress(std::string_view text) {
  write_progress(as_line(printable(text)));
}

Failure silent_failure(ErrorCode code) {
  return Failure(Error{code, ""});
}

int report(const Error& error) {
  if (!error.message.empty()) {
    print_progress("stoker: " + error.message);
  }
  return error.code == ErrorCode::InvalidInput || error.code == ErrorCode::TooLarge ? 2 : 1;
}

BodyPrinter::BodyPrinter(int fd) : fd_(fd), to_terminal_(isatty(fd) == 1) {}

Result<> BodyPrinter::write(std::string_view part) {
  line_is_open_ = part.empty() ? line_is_open_ : !part.ends_with('\n');
  if (!to_terminal_) {
    return write_to(fd_, part);
  }
  held_ += part;
  const std::size_t whole = end_of_whole_characters(held_);
  const std::string shown = printable(std::string_view(held_).substr(0, whole));
  held_.erase(0, whole);
  return write_to(fd_, shown);
}

Result<> BodyPrinter::write_breaks(std::string_view breaks) {
  line_is_open_ = breaks.empty() ? line_is_open_ : !breaks.ends_with('\n');
  return write_to(fd_, breaks);
}

Result<> BodyPrinter::finish(bool is_text) {
  const bool must_end_line = std::exchange(line_is_open_, false) && (is_text || to_terminal_);
  return write_to(fd_, printable(std::exchange(held_, {})) + (must_end_line ? "\n" : ""));
}

ProgressLine::ProgressLine() : to_terminal_(isatty(STDERR_FILENO) == 1), shown_(now()) {}

ProgressLine::~ProgressLine() {
  if (drawn_) {
    write_progress("\r\x1b[K");
  }
}

void ProgressLine::show(std::string_view text) {
  if (now() - shown_ < (to_terminal_ ? kRedrawInterval : kPlainProgressInterval)) {
    return;
  }
  shown_ = now();
  drawn_ = to_terminal_;
  write_progress(to_terminal_ ? "\r\x1b[K" + printable(text) : as_line(printable(text)));
}

std::string table(const std::vector<std::vector<std::string>>& rows) {
  const auto shown = [](const std::string& cell) { return printable(cut(cell, '\n').first); };
  std::vector<std::size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], width_of(shown(row[i])));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = shown(row[i]);
      text += cell + std::string(widths[i] - width_of(cell) + kColumnGap, ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string indented(std::string_view text, std::string_view prefix) {
  std::string result;
  while (!text.empty()) {
    const auto [line, rest] = cut(text, '\n');
    result += fmt::format("{}{}\n", line.empty() ? "" : prefix, line);
    text = rest;
  }
  return result;
}

}  // namespace stoker::cli
