#include "platform/http/target.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "platform/http/head.h"

namespace stoker::http {
namespace {

Result<> check_segments(std::string_view path) {
  if (!path.contains("/.") && !path.contains('%')) {
    return {};
  }
  const std::string decoded = TRY(percent_decode(path));
  for (const std::string_view segment : split(decoded, '/')) {
    if (segment == "." || segment == "..") {
      return fail(ErrorCode::InvalidInput, "its path has a `{}` segment; send the path resolved", segment);
    }
  }
  return {};
}

// Takes the scheme and authority off the absolute form, which a server must accept (RFC 9112, 3.2.2).
Result<std::string_view> take_authority(std::string_view& text) {
  const auto [scheme, rest] = cut(text, ':');
  if (!rest.starts_with("//") ||
      !(equal_ignoring_case(scheme, "http") || equal_ignoring_case(scheme, "https"))) {
    return fail(ErrorCode::InvalidInput, "its path must begin with a slash");
  }
  text = rest.substr(2);
  const std::string_view authority = text.substr(0, text.find_first_of("/?"));
  text.remove_prefix(authority.size());
  return authority;
}

}  // namespace

Result<Target> parse_target(std::string_view text) {
  if (text.contains('#')) {
    return fail(ErrorCode::InvalidInput, "its target has a `#`; write it as %23");
  }
  Target target;
  if (!text.starts_with('/')) {
    target.authority = TRY(take_authority(text));
  }
  const std::string_view path = text.substr(0, text.find('?'));
  TRY(check_segments(path));
  target.path = path.empty() ? "/" : path;
  target.query = text.substr(path.size());
  return target;
}

bool is_authority(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) {
    return (letter >= '0' && letter <= ':') || (letter >= 'a' && letter <= 'z') || letter == '.' ||
           (letter >= 'A' && letter <= 'Z') || std::string_view("-_~%[]").contains(letter);
  });
}

Result<std::string> percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (text[index] != '%') {
      decoded += text[index];
      continue;
    }
    const std::string_view digits = text.substr(index + 1, 2);
    unsigned char byte = 0;
    if (digits.size() != 2 || std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.end()) {
      return fail(ErrorCode::InvalidInput, "a `%` in its target lacks two hex digits; write it as %25");
    }
    decoded += static_cast<char>(byte);
    index += 2;
  }
  return decoded;
}

}  // namespace stoker::http
