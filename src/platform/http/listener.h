#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "platform/os/fd.h"

namespace stoker::http {

struct Listener {
  Fd socket;
  std::string url;  // by which this machine reaches it, with the real port if 0 was asked for
};

// Listens on HOST:PORT or [IPV6]:PORT. A port in use is a Conflict, and bad text is InvalidInput.
Result<Listener> listen_on(std::string_view address);

}  // namespace stoker::http
