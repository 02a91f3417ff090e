#pragma once

#include <span>

#include "base/embedded_file.h"

namespace stoker {

// One file, `stoker-init`: the static program that init/init.cpp builds.
std::span<const EmbeddedFile> embedded_init();

}  // namespace stoker
