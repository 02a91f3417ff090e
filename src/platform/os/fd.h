#pragma once

#include <cerrno>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace stoker {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

// "cannot ACTION: No such file or directory". ENOENT is NotFound, EEXIST is Conflict, and the rest are
// Internal.
Failure errno_failure(int error, std::string_view action);

// The failure of the system call that just returned.
template <typename... Args>
Failure fail_errno(fmt::format_string<Args...> action, Args&&... args) {
  const int error = errno;
  return errno_failure(error, fmt::format(action, std::forward<Args>(args)...));
}

// Takes the descriptor that a system call just returned, or its failure.
template <typename... Args>
Result<Fd> take_fd(long fd, fmt::format_string<Args...> action, Args&&... args) {
  if (fd < 0) {
    return fail_errno(action, std::forward<Args>(args)...);
  }
  return Fd(static_cast<int>(fd));
}

// The failure of a system call that just returned a negative number, if it did.
template <typename... Args>
Result<> check_call(long returned, fmt::format_string<Args...> action, Args&&... args) {
  if (returned < 0) {
    return fail_errno(action, std::forward<Args>(args)...);
  }
  return {};
}

}  // namespace stoker
