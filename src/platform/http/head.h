#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/result.h"

// The start line and fields of an HTTP/1 message. Every view points into the text that was parsed.
namespace stoker::http {

constexpr std::size_t kMaxHeadBytes = 64 * 1024;
constexpr std::size_t kMaxFields = 200;

enum class FieldKind : std::uint8_t {
  Other,
  Authorization,
  Connection,
  ContentLength,
  Expect,
  Host,
  Prefer,
  TransferEncoding,
  Upgrade,
  OtherHopByHop,
};

struct Field {
  std::string_view name;
  std::string_view value;
  FieldKind kind = FieldKind::Other;
};

// How the end of a body is known.
enum class Framing : std::uint8_t { Length, Chunked, UntilClose };

struct Head {
  std::vector<Field> fields;
  bool http11 = true;
  bool keep_alive = true;
  bool upgrade = false;
  Framing framing = Framing::Length;
  std::uint64_t length = 0;

  std::optional<std::string_view> find(FieldKind kind) const;
};

struct RequestHead : Head {
  std::string_view method;
  std::string_view path;   // as sent; begins with a slash, and has no dot segment
  std::string_view query;  // with its question mark, or empty
  std::string_view host;
  bool expects_continue = false;
};

struct ResponseHead : Head {
  int status = 0;
  std::string_view reason;
};

// Finds where a head ends, in input that grows between calls.
class HeadScanner {
 public:
  // The head's size, or 0 if it is not all there. Fails with TooLarge, or at once if this is not HTTP.
  Result<std::size_t> scan(std::string_view input);

 private:
  std::size_t scanned_ = 0;
};

// These take a whole head, and reuse the memory of `head`. They refuse whatever two readers could frame or
// route differently (RFC 9112).
Result<> parse_request(std::string_view text, RequestHead& head);
Result<> parse_response(std::string_view text, bool answers_head_request, ResponseHead& head);

bool equal_ignoring_case(std::string_view left, std::string_view right);

// Whether a comma-separated list has this item, in any letter case and with any parameters.
bool list_has(std::string_view list, std::string_view item);

std::string_view reason_phrase(int status);

// The line that a response to such a client needs, if any.
std::string_view connection_field(bool http11, bool keep_open);

}  // namespace stoker::http
