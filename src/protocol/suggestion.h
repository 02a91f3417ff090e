#pragma once

#include <span>
#include <string>
#include <string_view>

namespace stoker {

// "did you mean X?" if one of `choices` is close to what was typed, or else "use one of X, Y, Z".
std::string suggest(std::string_view typed, std::span<const std::string> choices);

// In quotes, escaped, and cut short if it is long: for quoting input in a message.
std::string quote(std::string_view text);

}  // namespace stoker
