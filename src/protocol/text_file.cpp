#include "protocol/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

#include "base/text.h"

namespace stoker {
namespace {

using std::string_view_literals::operator""sv;

// Without a byte-order mark, the zeros around the first letter tell, as in YAML 1.2, section 5.2.
const char* wide_encoding_of(std::string_view bytes) {
  if (bytes.size() < 4) {
    return nullptr;
  }
  if (bytes.starts_with("\0\0"sv)) {
    return "UTF-32BE";
  }
  if (bytes.substr(2).starts_with("\0\0"sv)) {
    return "UTF-32LE";
  }
  if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') {
    return "UTF-16BE";
  }
  return bytes.starts_with("\xff\xfe") || bytes[1] == '\0' ? "UTF-16LE" : nullptr;
}

std::optional<std::string> to_utf8(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    return std::nullopt;
  }
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return in_left == 0 ? std::optional(text) : std::nullopt;
}

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) {
      plain += text[i] == '\r' ? '\n' : text[i];
    }
  }
  return plain;
}

}  // namespace

Result<std::string> decode_text_file(std::string_view bytes, std::string_view file) {
  const char* encoding = wide_encoding_of(bytes);
  const std::optional<std::string> decoded =
      encoding == nullptr ? std::string(bytes) : to_utf8(std::string(bytes), encoding);
  if (!decoded) {
    return fail(ErrorCode::InvalidInput, "{}: it starts like {} text but is not; save it as UTF-8", file,
                encoding);
  }
  std::string text = with_plain_line_ends(*decoded);
  if (constexpr std::string_view kMark = "\uFEFF"; text.starts_with(kMark)) {
    text.erase(0, kMark.size());
  }

  const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\t'; };
  int number = 1;
  for (std::string_view rest = text; !rest.empty(); ++number) {
    const auto [line, after] = cut(rest, '\n');
    if (const auto* control = std::ranges::find_if(line, is_control); control != line.end()) {
      return fail(ErrorCode::InvalidInput, "{}:{}: it holds the control character U+{:04X}; remove it", file,
                  number, int{*control});
    }
    if (to_valid_utf8(line) != line) {
      return fail(ErrorCode::InvalidInput, "{}:{}: it is not UTF-8 or UTF-16; save the file as UTF-8", file,
                  number);
    }
    rest = after;
  }
  return text;
}

}  // namespace stoker
