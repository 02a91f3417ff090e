#pragma once

#include <string>

#include "platform/image/host_view.h"

namespace stoker {

// The system's CAs, those that the usual variables name, and those in `pip_file`, each once, in PEM. Nothing
// else in those files, such as a private key, is copied.
std::string read_host_certificates(const HostView& host, const std::string& pip_file);

}  // namespace stoker
