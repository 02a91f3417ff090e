#pragma once

#include <span>

#include "base/embedded_file.h"

namespace stoker {

// One file: the library that shim/ builds.
std::span<const EmbeddedFile> embedded_shim();

}  // namespace stoker
