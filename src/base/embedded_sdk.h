#pragma once

#include <span>

#include "base/embedded_file.h"

namespace stoker {

// The Python package, as stoker/__init__.py and so on.
std::span<const EmbeddedFile> embedded_sdk();

}  // namespace stoker
