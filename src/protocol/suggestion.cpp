#include "protocol/suggestion.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/text.h"

namespace stoker {
namespace {

constexpr std::size_t kMaxQuotedBytes = 80;

// Insertions, deletions, substitutions, and swaps of neighbours.
std::size_t edits_between(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

bool is_short_for(std::string_view part, std::string_view whole) {
  return part.size() >= 3 && (whole.starts_with(part) || whole.ends_with(part));
}

}  // namespace

std::string suggest(std::string_view typed, std::span<const std::string> choices) {
  const std::string wanted = to_lower(typed.substr(0, kMaxQuotedBytes));
  const std::string* best = nullptr;
  std::size_t fewest_edits = std::string::npos;
  for (const std::string& choice : choices) {
    const std::string lower = to_lower(choice);
    const std::size_t edits = edits_between(wanted, lower);
    const bool close =
        edits <= (wanted.size() > 4 ? 2 : 1) || is_short_for(wanted, lower) || is_short_for(lower, wanted);
    if (close && edits < fewest_edits) {
      best = &choice;
      fewest_edits = edits;
    }
  }
  return best != nullptr ? fmt::format("did you mean {}?", *best)
                         : fmt::format("use one of {}", fmt::join(choices, ", "));
}

std::string quote(std::string_view text) {
  return fmt::format("{:?}{}", to_valid_utf8(text.substr(0, kMaxQuotedBytes)),
                     text.size() > kMaxQuotedBytes ? "..." : "");
}

}  // namespace stoker
