#include "platform/gpu/model_name.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"

namespace stoker {
namespace {

// Sold in several sizes under one name, which does not always give the size.
constexpr std::array<std::string_view, 6> kSizedFamilies{"P100", "V100", "A100", "A800", "H100", "H800"};
constexpr std::array<std::string_view, 5> kEmptyWords{"nvidia", "tesla", "geforce", "generation", "pcie"};

bool says_nothing(std::string_view word) {
  const std::string lower = to_lower(word);
  return std::ranges::find(kEmptyWords, lower) != kEmptyWords.end() || lower.starts_with("sxm") ||
         lower.starts_with("hbm");
}

bool is_size(std::string_view word) {
  return word.ends_with("GB") && parse_integer(word.substr(0, word.size() - 2));
}

}  // namespace

std::string short_model_name(std::string_view product_name, Bytes memory) {
  std::string spaced(product_name);
  std::ranges::replace(spaced, '-', ' ');
  std::vector<std::string_view> words = split(spaced, ' ');
  std::erase_if(words, says_nothing);
  if (words.empty()) {
    return "GPU";
  }
  if (std::ranges::find(kSizedFamilies, words.front()) == kSizedFamilies.end()) {
    return fmt::format("{}", fmt::join(words, "-"));
  }
  const auto size = std::ranges::find_if(words, is_size);
  if (size != words.end()) {
    return fmt::format("{}-{}", words.front(), *size);
  }
  // The driver reports a little less than the size on the box.
  const std::int64_t gibibyte = gibibytes(1).value;
  return fmt::format("{}-{}GB", words.front(), (memory.value + gibibyte - 1) / gibibyte);
}

}  // namespace stoker
