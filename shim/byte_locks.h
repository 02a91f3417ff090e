#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>

// POSIX record locks, used as marks that a process is there. They end with their process however it ends, a
// forked child inherits none, and nobody ever waits for one.
namespace stoker::shim {

// `type` is F_RDLCK, F_WRLCK or F_UNLCK.
inline bool mark_byte(int file, std::int64_t offset, short type) {
  struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
  return fcntl(file, F_SETLK, &range) == 0;
}

// Another process that has marked one of those bytes. Its pid is 0 if it is in another namespace.
inline std::optional<pid_t> marker_of(int file, std::int64_t offset, std::int64_t length) {
  struct flock range{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = length};
  if (length <= 0 || fcntl(file, F_GETLK, &range) != 0 || range.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return range.l_pid;
}

}  // namespace stoker::shim
