#include "platform/http/body.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

namespace stoker::http {
namespace {

bool is_line_text(char byte) {
  return byte == '\t' || (static_cast<unsigned char>(byte) >= ' ' && byte != '\x7f');
}

}  // namespace

BodyDecoder::BodyDecoder(const Head& head) : remaining_(head.length) {
  switch (head.framing) {
    case Framing::Length:
      state_ = head.length == 0 ? State::Done : State::Counted;
      break;
    case Framing::Chunked:
      state_ = State::SizeStart;
      break;
    case Framing::UntilClose:
      state_ = State::UntilClose;
      break;
  }
}

Result<std::string_view> BodyDecoder::next(Buffer& input) {
  while (!done() && !input.empty()) {
    const std::string_view text = input.view();
    if (state_ == State::UntilClose) {
      input.clear();
      return text;
    }
    if (state_ == State::Counted || state_ == State::Data) {
      const std::string_view piece = text.substr(0, std::min<std::uint64_t>(remaining_, text.size()));
      input.consume(piece.size());
      remaining_ -= piece.size();
      framing_bytes_ = 0;
      if (remaining_ == 0) {
        state_ = state_ == State::Counted ? State::Done : State::DataEnd;
      }
      return piece;
    }
    if (++framing_bytes_ > kMaxFramingBytes) {
      return fail(ErrorCode::InvalidInput, "a chunk's header or the trailers are larger than {} KiB",
                  kMaxFramingBytes / 1024);
    }
    if (!step(text.front())) {
      return fail(ErrorCode::InvalidInput, "its chunked body is malformed");
    }
    input.consume(1);
  }
  return std::string_view();
}

bool BodyDecoder::step(char byte) {
  switch (state_) {
    case State::Extension:
      return byte == '\r' ? end_line(remaining_ == 0 ? State::TrailerStart : State::Data)
                          : is_line_text(byte);
    case State::DataEnd:
      return byte == '\r' && end_line(State::SizeStart);
    case State::TrailerStart:
      state_ = State::Trailer;
      return byte == '\r' ? end_line(State::Done) : is_line_text(byte);
    case State::Trailer:
      return byte == '\r' ? end_line(State::TrailerStart) : is_line_text(byte);
    case State::LineFeed:
      if (byte == '\n') {
        state_ = after_line_;
      }
      return byte == '\n';
    default:
      return step_in_size(byte);
  }
}

bool BodyDecoder::step_in_size(char byte) {
  unsigned digit = 0;
  if (state_ != State::SizeEnd && std::from_chars(&byte, &byte + 1, digit, 16).ec == std::errc()) {
    if (remaining_ > std::numeric_limits<std::uint64_t>::max() / 16) {
      return false;
    }
    remaining_ = remaining_ * 16 + digit;
    state_ = State::Size;
    return true;
  }
  if (state_ == State::SizeStart) {
    return false;
  }
  if (byte == '\r') {
    return end_line(remaining_ == 0 ? State::TrailerStart : State::Data);
  }
  state_ = byte == ';' ? State::Extension : State::SizeEnd;
  return byte == ';' || byte == ' ' || byte == '\t';
}

bool BodyDecoder::end_line(State then) {
  state_ = State::LineFeed;
  after_line_ = then;
  return true;
}

void append_chunk(Buffer& output, std::string_view data) {
  std::array<char, 2 * sizeof(std::size_t)> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), data.size(), 16).ptr;
  output.append(std::string_view(digits.data(), end), "\r\n", data, "\r\n");
}

}  // namespace stoker::http
