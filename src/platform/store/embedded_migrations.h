#pragma once

#include <span>

#include "base/embedded_file.h"

namespace stoker {

// The files of migrations/, in the order of their names.
std::span<const EmbeddedFile> embedded_migrations();

}  // namespace stoker
