#pragma once

#include <optional>

#include "base/result.h"
#include "platform/os/event_loop.h"

namespace stoker {

// Gives `start` a callback, and runs a loop that nothing else is running until that has been called.
template <typename T, typename Start>
Result<T> wait_for(EventLoop& loop, Start start) {
  std::optional<Result<T>> result;
  start([&](Result<T> given) {
    result.emplace(std::move(given));
    loop.stop();
  });
  loop.run();
  return std::move(result).value();
}

}  // namespace stoker
