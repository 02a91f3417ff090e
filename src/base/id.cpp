#include "base/id.h"

namespace stoker {
namespace {

// No i, l, o or u, which are misread.
constexpr std::string_view kAlphabet = "0123456789abcdefghjkmnpqrstvwxyz";
constexpr int kBitsPerLetter = 5;
constexpr int kLetters = 12;

}  // namespace

std::string id_to_text(std::int64_t value) {
  std::string text(kLetters, '0');
  for (auto letter = text.rbegin(); letter != text.rend(); ++letter) {
    *letter = kAlphabet[static_cast<std::size_t>(value) % kAlphabet.size()];
    value >>= kBitsPerLetter;
  }
  return text;
}

std::optional<std::int64_t> id_from_text(std::string_view text) {
  if (text.size() != kLetters) {
    return std::nullopt;
  }
  std::int64_t value = 0;
  for (const char letter : text) {
    const std::size_t digit = kAlphabet.find(letter);
    if (digit == std::string_view::npos) {
      return std::nullopt;
    }
    value = (value << kBitsPerLetter) | static_cast<std::int64_t>(digit);
  }
  return value;
}

// SplitMix64.
std::int64_t IdSource::next_value() {
  std::uint64_t bits = 0;
  while (bits == 0) {
    state_ += 0x9e3779b97f4a7c15;
    bits = (state_ ^ (state_ >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    bits = (bits ^ (bits >> 31)) >> (64 - kLetters * kBitsPerLetter);
  }
  return static_cast<std::int64_t>(bits);
}

}  // namespace stoker
