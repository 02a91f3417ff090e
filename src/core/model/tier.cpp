#include "core/model/tier.h"

#include <utility>

namespace stoker {

std::string_view to_text(Tier tier) {
  switch (tier) {
    case Tier::Warm:
      return "warm";
    case Tier::Parked:
      return "parked";
    case Tier::Fork:
      return "fork";
    case Tier::Fresh:
      return "fresh";
    case Tier::Remote:
      return "remote";
  }
  std::unreachable();
}

}  // namespace stoker
