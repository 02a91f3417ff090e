#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stoker {

std::string_view trim(std::string_view text);

// Leaves out empty parts.
std::vector<std::string_view> split(std::string_view text, char separator);

// What is before and after the first `separator`. Without one, the whole text and nothing.
std::pair<std::string_view, std::string_view> cut(std::string_view text, char separator);

// The whole text as a decimal integer.
std::optional<std::int64_t> parse_integer(std::string_view text);

std::string to_lower(std::string_view text);  // ASCII only

// Replaces each NUL, and each byte that is not part of a well-formed character, with U+FFFD.
std::string to_valid_utf8(std::string_view bytes);

}  // namespace stoker
