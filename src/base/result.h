#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <utility>

namespace stoker {

enum class ErrorCode : std::uint8_t {
  InvalidInput,
  Unauthenticated,
  Forbidden,
  NotFound,
  Conflict,
  TooLarge,
  Unsatisfiable,  // well formed, but this cluster can never do it
  Overloaded,
  Unavailable,
  Timeout,
  Internal,
};

// An expected failure. The message is for a person: what failed, why, and what to do next.
struct Error {
  ErrorCode code = ErrorCode::Internal;
  std::string message;

  bool operator==(const Error&) const = default;
};

template <typename T = void>
class [[nodiscard]] Result : public std::expected<T, Error> {
 public:
  using std::expected<T, Error>::expected;

  // Puts "context: " before the message of a failure.
  Result context(std::string_view text) && {
    if (!this->has_value()) {
      this->error().message = fmt::format("{}: {}", text, this->error().message);
    }
    return std::move(*this);
  }
};

using Failure = std::unexpected<Error>;

template <typename... Args>
Failure fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

// Ends the process. For our own mistakes only: input never reaches it.
[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace stoker

// The value of a Result, or else returns its error from the enclosing function.
#define TRY(...)                                                 \
  __extension__({                                                \
    _Pragma("GCC diagnostic push");                              \
    _Pragma("GCC diagnostic ignored \"-Wshadow\"");              \
    auto tried_result = (__VA_ARGS__);                           \
    _Pragma("GCC diagnostic pop");                               \
    if (!tried_result.has_value()) {                             \
      return ::stoker::Failure(std::move(tried_result).error()); \
    }                                                            \
    *std::move(tried_result);                                    \
  })

#define CHECK(...) ((__VA_ARGS__) ? void() : ::stoker::check_failed(#__VA_ARGS__, __FILE__, __LINE__))
