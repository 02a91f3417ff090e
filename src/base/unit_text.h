#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/units.h"

// Amounts as people write and read them. The parsers refuse what is negative, ambiguous or too large, with an
// InvalidInput error that quotes the text and shows a right form; the caller adds the field's name.
namespace stoker {

Result<Bytes> parse_bytes(std::string_view text);        // 16GB, 16Gi, 16 GiB, 1.5g
Result<MilliCpu> parse_cpu(std::string_view text);       // 2, 0.5, 500m
Result<MilliGpu> parse_gpus(std::string_view text);      // 2, 0.25, 25%
Result<Duration> parse_duration(std::string_view text);  // 90s, 1h30m, 250ms; a bare number is seconds

// Exact: parsing the text gives the same amount.
std::string to_text(Bytes bytes);        // 256Mi
std::string to_text(MilliCpu cpu);       // 0.125
std::string to_text(MilliGpu gpu);       // 0.25
std::string to_text(Duration duration);  // 1h30m

// Rounded, for tables and messages.
std::string to_rough_text(Bytes bytes);        // 1.4 GiB
std::string to_rough_text(Duration duration);  // 3.2 ms, 4.1 s, 12 min

std::string to_text(Time time);  // RFC 3339 in UTC, with microseconds
Result<Time> parse_time(std::string_view text);

}  // namespace stoker
