#include "roles/keeper/output_pipe.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace stoker {
namespace {

constexpr std::size_t kReadSize = 65536;
constexpr int kMaxFinalReads = 32;         // a pipe holds 1 MiB at most
constexpr std::size_t kMaxLeadBytes = 16;  // small, since no limit on a log counts it
// A flood is read at this pace, since the keeper's time is not the tenant's to spend.
constexpr std::size_t kBytesBetweenPauses = 2 * kReadSize;
constexpr Duration kFloodPause = 10ms;

bool is_break(char byte) {
  return byte == '\n' || byte == '\r';
}

bool continues_a_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

}  // namespace

Result<std::pair<Fd, Fd>> OutputPipe::make_pipe(uid_t owner) {
  std::array<int, 2> ends{};
  TRY(check_call(pipe2(ends.data(), O_CLOEXEC), "make a pipe"));
  std::pair pipe{Fd(ends[0]), Fd(ends[1])};
  TRY(check_call(fcntl(ends[0], F_SETFL, O_NONBLOCK), "make a pipe non-blocking"));
  TRY(check_call(fchown(ends[1], owner, owner), "set a pipe's owner"));
  TRY(check_call(fchmod(ends[1], 0622), "set a pipe's mode"));
  return pipe;
}

OutputPipe::OutputPipe(EventLoop& loop, Fd pipe, Handlers handlers)
    : pipe_(std::move(pipe)), watch_(loop, pipe_.get()), pause_(loop), handlers_(std::move(handlers)) {
  wait();
}

void OutputPipe::wait() {
  watch_.when_readable([this] {
    if (handlers_.should_wait()) {
      pause_.after(kFloodPause, [this] { wait(); });
      return;
    }
    if (read_some() == Read::End) {
      return;
    }
    if (bytes_since_pause_ >= kBytesBetweenPauses && handlers_.should_slow_down()) {
      bytes_since_pause_ = 0;
      pause_.after(kFloodPause, [this] { wait(); });
    } else {
      wait();
    }
  });
}

void OutputPipe::finish() {
  for (int i = 0; i < kMaxFinalReads && read_some() == Read::Some; ++i) {
  }
  if (!line_.empty() || !lead_.empty()) {
    end_line(line_.size(), LineEnd::None);
  }
}

OutputPipe::Read OutputPipe::read_some() {
  std::array<char, kReadSize> buffer;
  const ssize_t count = read(pipe_.get(), buffer.data(), buffer.size());
  if (count <= 0) {
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? Read::Nothing : Read::End;
  }
  bytes_since_pause_ += static_cast<std::size_t>(count);
  take({buffer.data(), static_cast<std::size_t>(count)});
  return Read::Some;
}

void OutputPipe::take(std::string_view bytes) {
  while (!bytes.empty()) {
    const char byte = bytes.front();
    std::size_t length = 1;
    if (!is_break(byte)) {
      length = static_cast<std::size_t>(std::find_if(bytes.begin(), bytes.end(), is_break) - bytes.begin());
      take_text(bytes.substr(0, length));
    } else if (!line_.empty() && bytes.starts_with("\r\n")) {
      length = 2;
      end_line(line_.size(), LineEnd::ReturnNewline);
    } else if (!line_.empty() || (byte == '\n' && !after_return_)) {
      end_line(line_.size(), byte == '\n' ? LineEnd::Newline : LineEnd::Return);
    } else {
      take_lead(byte);
    }
    after_return_ = bytes[length - 1] == '\r';
    bytes.remove_prefix(length);
  }
}

void OutputPipe::take_text(std::string_view text) {
  line_ += text;
  while (line_.size() > kMaxLogLineBytes) {
    std::size_t length = kMaxLogLineBytes;
    while (length > kMaxLogLineBytes - 3 && continues_a_character(line_[length])) {
      --length;
    }
    end_line(length, LineEnd::None);
  }
}

void OutputPipe::take_lead(char byte) {
  lead_ += byte;
  if (lead_.size() == kMaxLeadBytes) {
    end_line(0, LineEnd::None);
  }
}

void OutputPipe::end_line(std::size_t length, LineEnd end) {
  handlers_.on_line({.text = to_valid_utf8(std::string_view(line_).substr(0, length)),
                     .end = end,
                     .lead = std::exchange(lead_, {})});
  line_.erase(0, length);
}

}  // namespace stoker
