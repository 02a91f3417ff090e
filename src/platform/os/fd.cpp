#include "platform/os/fd.h"

#include <unistd.h>

#include <system_error>

namespace stoker {

void Fd::reset(int fd) {
  if (fd_ >= 0) {
    close(fd_);
  }
  fd_ = fd;
}

Failure errno_failure(int error, std::string_view action) {
  ErrorCode code = ErrorCode::Internal;
  if (error == ENOENT) {
    code = ErrorCode::NotFound;
  } else if (error == EEXIST) {
    code = ErrorCode::Conflict;
  }
  return fail(code, "cannot {}: {}", action, std::generic_category().message(error));
}

}  // namespace stoker
