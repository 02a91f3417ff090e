#include "platform/os/clock.h"

namespace stoker {

Time now() {
  using std::chrono::steady_clock;
  using std::chrono::system_clock;
  static const auto offset = system_clock::now().time_since_epoch() - steady_clock::now().time_since_epoch();
  return Time(std::chrono::duration_cast<Duration>(steady_clock::now().time_since_epoch() + offset));
}

}  // namespace stoker
