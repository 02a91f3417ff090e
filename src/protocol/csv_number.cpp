#include "protocol/csv_number.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "protocol/suggestion.h"

namespace stoker::csv {
namespace {

// With an apostrophe for every mark that can only group digits, and without a plus sign.
std::string with_plain_marks(std::string_view cell) {
  std::string text(cell.substr(cell.starts_with('+') ? 1 : 0));
  for (const std::string_view mark : {" ", "\u00A0", "\u202F", "\u2009", "\u2019"}) {
    for (std::size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at)) {
      text.replace(at, mark.size(), "'");
    }
  }
  return text;
}

// As in 1,234,567, or 12,34,567 in India.
bool is_grouped(std::string_view digits, char mark) {
  const std::size_t first = digits.find(mark);
  const std::size_t last = digits.rfind(mark);
  if (first == 0 || first > 3 || digits.starts_with('0') || digits.size() - last != 4) {
    return false;
  }
  for (std::size_t at = first; at != last;) {
    const std::size_t next = digits.find(mark, at + 1);
    if (next - at != 3 && next - at != 4) {
      return false;
    }
    at = next;
  }
  return true;
}

std::optional<double> read_with(std::string_view text, char decimal_mark) {
  const bool negative = text.starts_with('-');
  text.remove_prefix(negative ? 1 : 0);
  const std::size_t whole_size = std::min({text.find(decimal_mark), text.find_first_of("eE"), text.size()});
  std::string plain(text.substr(0, whole_size));
  const char group_mark = plain.contains('\'') ? '\'' : (decimal_mark == '.' ? ',' : '.');
  if (plain.contains(group_mark) &&
      (!is_grouped(plain, group_mark) || text.find_first_of("eE") != text.npos)) {
    return std::nullopt;
  }
  std::erase(plain, group_mark);
  std::string rest(text.substr(whole_size));
  std::ranges::replace(rest, decimal_mark, '.');
  plain += rest;

  double value = 0;
  const char* end = plain.data() + plain.size();
  const auto [stop, error] = std::from_chars(plain.data(), end, value);
  // from_chars also takes a second sign, "inf" and "nan".
  if (error != std::errc() || stop != end || plain.find_first_of("0123456789.") != 0) {
    return std::nullopt;
  }
  return negative ? -value : value;
}

}  // namespace

void NumberStyle::learn(std::string_view cell, bool whole) {
  if (cell.find_first_of(".,") == std::string_view::npos) {
    return;
  }
  const std::string text = with_plain_marks(cell);
  const auto is_possible = [&](char decimal_mark) {
    const std::optional<double> value = read_with(text, decimal_mark);
    return value && (!whole || *value == std::floor(*value));
  };
  const bool by_point = is_possible('.');
  const bool by_comma = is_possible(',');
  decimal_point_ = decimal_point_ || (by_point && !by_comma);
  decimal_comma_ = decimal_comma_ || (by_comma && !by_point);
}

Result<double> NumberStyle::read(std::string_view cell) const {
  const std::string text = with_plain_marks(cell);
  const std::optional<double> by_point = read_with(text, '.');
  const std::optional<double> by_comma = read_with(text, ',');
  if (!by_point && !by_comma) {
    return fail(ErrorCode::InvalidInput, "{} is not a number; write it like 12000", quote(cell));
  }
  if (!by_point || !by_comma || *by_point == *by_comma) {
    return by_point ? *by_point : *by_comma;
  }
  if (decimal_point_ == decimal_comma_) {
    return fail(ErrorCode::InvalidInput, "{} could be {} or {}; save numbers without thousands separators",
                quote(cell), *by_point, *by_comma);
  }
  return decimal_point_ ? *by_point : *by_comma;
}

}  // namespace stoker::csv
