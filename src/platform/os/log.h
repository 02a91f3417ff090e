#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"

// Stoker's own log, on standard error. Safe from any thread.
namespace stoker::log {

enum class Level : std::uint8_t { Info, Warning };

void write(Level level, std::string_view message);

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Info, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Warning, fmt::format(format, std::forward<Args>(args)...));
}

// For a failure that leaves the caller nothing better to do, as in a clean-up.
template <typename T>
void if_failed(const Result<T>& result) {
  if (!result) {
    write(Level::Warning, result.error().message);
  }
}

}  // namespace stoker::log
