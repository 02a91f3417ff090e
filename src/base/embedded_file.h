#pragma once

#include <span>
#include <string_view>

namespace stoker {

// A file that the build put into the executable.
struct EmbeddedFile {
  std::string_view path;
  std::string_view contents;
};

}  // namespace stoker
