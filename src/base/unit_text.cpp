#include "base/unit_text.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "base/text.h"

namespace stoker {
namespace {

__extension__ using Wide = __int128;

constexpr std::size_t kMaxAmountLength = 64;
constexpr std::string_view kDigits = "0123456789";
// Below this, a number without a unit is more likely meant as MiB or GiB than as bytes.
constexpr Bytes kLeastBareBytes = mebibytes(16);
// Far enough from the largest integer that adding it to a time, even in nanoseconds, cannot overflow.
constexpr Duration kLongestDuration = 24h * 365 * 100;

// `spellings` has the usual one first, and is matched in any letter case.
struct Unit {
  std::string_view spellings;
  std::int64_t size;

  std::string_view name() const { return cut(spellings, ' ').first; }
};

// In each table, the order in which units are tried for writing.
constexpr auto kByteUnits = std::to_array<Unit>({
    {"Pi PiB", 1LL << 50},
    {"PB P", 1'000'000'000'000'000},
    {"Ti TiB", 1LL << 40},
    {"TB T", 1'000'000'000'000},
    {"Gi GiB", 1LL << 30},
    {"GB G", 1'000'000'000},
    {"Mi MiB", 1LL << 20},
    {"MB M", 1'000'000},
    {"Ki KiB", 1LL << 10},
    {"kB k", 1'000},
    {"B byte bytes", 1},
});
constexpr auto kTimeUnits = std::to_array<Unit>({
    {"d day days", 86'400'000'000},
    {"h hr hrs hour hours", 3'600'000'000},
    {"m min mins minute minutes", 60'000'000},
    {"s sec secs second seconds", 1'000'000},
    {"ms msec millisecond milliseconds", 1'000},
    {"us µs μs microsecond microseconds", 1},
});

// The number `digits` times ten to the power `exponent`, and the word after it.
struct Term {
  Wide digits = 0;
  int exponent = 0;
  std::string_view unit;
};

// What is being read, for messages.
struct Reading {
  std::string_view text;
  std::string_view noun;
  std::string_view examples;

  Failure refuse(std::string_view cause) const {
    return fail(ErrorCode::InvalidInput, "{:?} is not {}: {}; write it like {}",
                to_valid_utf8(text.substr(0, kMaxAmountLength)), noun, cause, examples);
  }
};

std::string_view take(std::string_view& text, std::size_t count) {
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(taken.size());
  return taken;
}

std::string_view take_digits(std::string_view& text) {
  return take(text, text.find_first_not_of(kDigits));
}

bool take_one_of(std::string_view& text, std::string_view letters) {
  return !text.empty() && letters.contains(text.front()) && !take(text, 1).empty();
}

// The "e-3" of 5e-3, or zero if there is none.
int take_exponent(std::string_view& text) {
  std::string_view rest = text;
  if (!take_one_of(rest, "eE")) {
    return 0;
  }
  const bool negative = rest.starts_with('-');
  take_one_of(rest, "+-");
  const std::optional<std::int64_t> exponent = parse_integer(take_digits(rest));
  if (!exponent) {
    return 0;
  }
  text = rest;
  return static_cast<int>(std::min<std::int64_t>(*exponent, 1000)) * (negative ? -1 : 1);
}

Result<Term> take_term(const Reading& reading, std::string_view& text) {
  constexpr Wide kMostDigits = Wide{std::numeric_limits<std::int64_t>::max()} * 10;
  const std::string_view whole = take_digits(text);
  const std::string_view fraction = take_one_of(text, ".") ? take_digits(text) : "";
  if (whole.empty() && fraction.empty()) {
    return reading.refuse("a number is missing");
  }
  Term term{.exponent = take_exponent(text) - static_cast<int>(fraction.size())};
  for (const char digit : std::string(whole).append(fraction)) {
    if (term.digits < kMostDigits) {
      term.digits = term.digits * 10 + (digit - '0');
    } else {
      ++term.exponent;
    }
  }
  term.unit = trim(take(text, text.find_first_of("0123456789.")));
  return term;
}

Result<std::vector<Term>> read_terms(const Reading& reading) {
  std::string_view text = trim(reading.text);
  if (text.size() > kMaxAmountLength) {
    return reading.refuse("it is too long");
  }
  if (text.starts_with('-')) {
    return reading.refuse("it is negative");
  }
  if (text.contains(',')) {
    return reading.refuse("a comma could mark decimals or thousands, so use a point or nothing");
  }
  take_one_of(text, "+");
  std::vector<Term> terms;
  do {
    terms.push_back(TRY(take_term(reading, text)));
  } while (!text.empty());
  return terms;
}

Result<Term> read_one_term(const Reading& reading) {
  const std::vector<Term> terms = TRY(read_terms(reading));
  if (terms.size() > 1) {
    return reading.refuse("it holds more than one number");
  }
  return terms.front();
}

// The term in units of `size`, to the nearest one.
Result<std::int64_t> scale(const Reading& reading, Term term, std::int64_t size) {
  constexpr Wide kLargest = std::numeric_limits<std::int64_t>::max();
  Wide value = term.digits * size;
  for (; term.exponent > 0 && value <= kLargest; --term.exponent) {
    value *= 10;
  }
  for (; term.exponent < 0; ++term.exponent) {
    value = (value + (term.exponent == -1 ? 5 : 0)) / 10;
  }
  if (value > kLargest) {
    return reading.refuse("it is too large");
  }
  if (value == 0 && term.digits != 0) {
    return reading.refuse("it is too small");
  }
  return static_cast<std::int64_t>(value);
}

Result<std::int64_t> scale(const Reading& reading, const Term& term, std::span<const Unit> units) {
  const std::string wanted = to_lower(term.unit);
  for (const Unit& unit : units) {
    const std::string spellings = to_lower(unit.spellings);
    if (std::ranges::count(split(spellings, ' '), wanted) > 0) {
      return scale(reading, term, unit.size);
    }
  }
  return reading.refuse(wanted.empty() ? "a unit is missing"
                                       : fmt::format("{:?} is not a known unit", to_valid_utf8(term.unit)));
}

std::string thousandths_to_text(std::int64_t value) {
  std::string text =
      fmt::format("{}{}.{:03}", value < 0 ? "-" : "", std::abs(value / 1000), std::abs(value % 1000));
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) {
    text.pop_back();
  }
  return text;
}

std::string rounded(double amount, std::string_view unit) {
  return fmt::format("{:.{}f} {}", amount, std::abs(amount) < 9.95 ? 1 : 0, unit);
}

// Takes a separator, if `separators` has any, and then a number of exactly `width` digits.
std::optional<int> take_field(std::string_view& text, std::string_view separators, std::size_t width) {
  if (!separators.empty() && !take_one_of(text, separators)) {
    return std::nullopt;
  }
  const std::string_view digits = take_digits(text);
  return digits.size() == width ? std::optional(static_cast<int>(*parse_integer(digits))) : std::nullopt;
}

std::optional<Duration> take_hours_and_minutes(std::string_view& text, std::string_view separators) {
  const std::optional<int> hour = take_field(text, separators, 2);
  const std::optional<int> minute = take_field(text, ":", 2);
  if (!hour || !minute || *hour > 23 || *minute > 59) {
    return std::nullopt;
  }
  return 1h * *hour + 1min * *minute;
}

std::optional<Duration> take_zone(std::string_view& text) {
  if (take_one_of(text, "Zz")) {
    return Duration{};
  }
  const int sign = text.starts_with('-') ? -1 : 1;
  const std::optional<Duration> offset = take_hours_and_minutes(text, "+-");
  return offset ? std::optional(*offset * sign) : std::nullopt;
}

}  // namespace

Result<Bytes> parse_bytes(std::string_view text) {
  const Reading reading{text, "a size", "512Mi, 16Gi or 16GB"};
  const Term term = TRY(read_one_term(reading));
  if (term.unit == "m") {
    return reading.refuse("m means thousandths in Kubernetes and mebibytes in Docker");
  }
  if (!term.unit.empty()) {
    return Bytes{TRY(scale(reading, term, kByteUnits))};
  }
  const Bytes bytes{TRY(scale(reading, term, 1))};
  if (bytes.value != 0 && bytes < kLeastBareBytes) {
    return reading.refuse("a unit is missing");
  }
  return bytes;
}

Result<MilliCpu> parse_cpu(std::string_view text) {
  const Reading reading{text, "a number of CPUs", "2, 0.5 or 500m"};
  const Term term = TRY(read_one_term(reading));
  if (!term.unit.empty() && term.unit != "m") {
    return reading.refuse("the only unit is m, for thousandths");
  }
  return MilliCpu{TRY(scale(reading, term, term.unit.empty() ? kOneCpu.value : 1))};
}

Result<MilliGpu> parse_gpus(std::string_view text) {
  const Reading reading{text, "an amount of a GPU", "0.25 or 25%"};
  const Term term = TRY(read_one_term(reading));
  if (!term.unit.empty() && term.unit != "%") {
    return reading.refuse("the only unit is %");
  }
  return MilliGpu{TRY(scale(reading, term, term.unit.empty() ? kWholeGpu.value : kWholeGpu.value / 100))};
}

Result<Duration> parse_duration(std::string_view text) {
  const Reading reading{text, "a duration", "90s, 10m or 1h30m"};
  std::vector<Term> terms = TRY(read_terms(reading));
  if (terms.size() == 1 && terms.front().unit.empty()) {
    terms.front().unit = "s";
  }
  Duration total{};
  for (const Term& term : terms) {
    const Duration part{TRY(scale(reading, term, kTimeUnits))};
    if (part > kLongestDuration - total) {
      return reading.refuse("it is over 100 years");
    }
    total += part;
  }
  return total;
}

std::string to_text(Bytes bytes) {
  if (bytes.value == 0) {
    return "0";
  }
  const auto unit = std::ranges::find_if(kByteUnits, [&](Unit each) { return bytes.value % each.size == 0; });
  return fmt::format("{}{}", bytes.value / unit->size, unit->name());
}

std::string to_text(MilliCpu cpu) {
  return thousandths_to_text(cpu.value);
}

std::string to_text(MilliGpu gpu) {
  return thousandths_to_text(gpu.value);
}

std::string to_text(Duration duration) {
  if (duration.count() == 0) {
    return "0s";
  }
  std::string text = duration.count() < 0 ? "-" : "";
  std::int64_t rest = duration.count();
  for (const Unit& unit : kTimeUnits) {
    if (rest / unit.size != 0) {
      text += fmt::format("{}{}", std::abs(rest / unit.size), unit.name());
    }
    rest %= unit.size;
  }
  return text;
}

std::string to_rough_text(Bytes bytes) {
  auto amount = static_cast<double>(bytes.value);
  if (std::abs(amount) < 1024) {
    return fmt::format("{} B", bytes.value);
  }
  for (const std::string_view unit : {"KiB", "MiB", "GiB", "TiB"}) {
    amount /= 1024;
    if (std::abs(amount) < 1023.5) {
      return rounded(amount, unit);
    }
  }
  return rounded(amount / 1024, "PiB");
}

std::string to_rough_text(Duration duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  const Duration size = std::chrono::abs(duration);
  if (size < 999'500us) {
    return rounded(seconds * 1000, "ms");
  }
  if (size < 2min) {
    return rounded(seconds, "s");
  }
  if (size < 2h) {
    return rounded(seconds / 60, "min");
  }
  return size < 48h ? rounded(seconds / 3600, "h") : rounded(seconds / 86'400, "days");
}

std::string to_text(Time time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(time - day);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, clock.hours().count(), clock.minutes().count(),
                     clock.seconds().count(), clock.subseconds().count());
}

Result<Time> parse_time(std::string_view text) {
  const Reading reading{text, "a time", "2026-09-30T14:20:00Z"};
  const std::optional<int> year = take_field(text, "", 4);
  const std::optional<int> month = take_field(text, "-", 2);
  const std::optional<int> day = take_field(text, "-", 2);
  const std::optional<Duration> clock = take_hours_and_minutes(text, "Tt ");
  const std::optional<int> second = take_field(text, ":", 2);
  std::string fraction(take_one_of(text, ".") ? take_digits(text) : "0");
  const std::optional<Duration> zone = take_zone(text);
  if (!year || !month || !day || !clock || !second || *second > 60 || fraction.empty() || !zone ||
      !text.empty()) {
    return reading.refuse("it needs a date, a time of day and a zone");
  }
  const std::chrono::year_month_day date = std::chrono::year(*year) / *month / *day;
  if (!date.ok()) {
    return reading.refuse("there is no such day");
  }
  fraction.resize(6, '0');
  return std::chrono::sys_days(date) + *clock + 1s * *second + Duration(*parse_integer(fraction)) - *zone;
}

}  // namespace stoker
