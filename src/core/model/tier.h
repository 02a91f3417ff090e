#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace stoker {

// From the fastest start to the slowest.
enum class Tier : std::uint8_t { Warm, Parked, Fork, Fresh, Remote };

std::string_view to_text(Tier tier);

struct Phase {
  std::string name;  // a lower-case word, safe in an HTTP header
  Duration duration{};

  bool operator==(const Phase&) const = default;
};

// How a replica came to be ready.
struct StartReport {
  Tier tier = Tier::Fresh;
  std::vector<Phase> phases;
  std::string note;  // why a faster tier was not used, if one failed or was unsafe

  bool operator==(const StartReport&) const = default;
};

}  // namespace stoker
