#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/result.h"
#include "platform/http/buffer.h"
#include "platform/http/head.h"

namespace stoker::http {

// Takes a body out of its framing. Chunk extensions and trailers are checked and dropped.
class BodyDecoder {
 public:
  // Of all that lies between two chunks' data, or after the last.
  static constexpr std::size_t kMaxFramingBytes = 16 * 1024;

  BodyDecoder() = default;  // of an empty body
  explicit BodyDecoder(const Head& head);

  // Consumes `input` up to the end of the next piece of the body, and gives that piece. It is empty if the
  // input or the body ran out first. What follows the body is left.
  Result<std::string_view> next(Buffer& input);

  bool done() const { return state_ == State::Done; }
  bool ends_at_close() const { return state_ == State::UntilClose; }

 private:
  enum class State : std::uint8_t {
    Done,
    Counted,
    UntilClose,
    SizeStart,
    Size,
    SizeEnd,
    Extension,
    Data,
    DataEnd,
    TrailerStart,
    Trailer,
    LineFeed,
  };

  bool step(char byte);
  bool step_in_size(char byte);
  bool end_line(State then);

  State state_ = State::Done;
  State after_line_ = State::Done;
  std::uint32_t framing_bytes_ = 0;
  std::uint64_t remaining_ = 0;
};

constexpr std::string_view kLastChunk = "0\r\n\r\n";

// `data` must not be empty.
void append_chunk(Buffer& output, std::string_view data);

}  // namespace stoker::http
