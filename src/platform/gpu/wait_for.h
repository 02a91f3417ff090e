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
  // A loop whose last run left it without work is still marked as stopped, and returns at once.
  while (!result) {
    loop.run();
  }
  return *std::move(result);
}

}  // namespace stoker
