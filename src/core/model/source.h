#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"

namespace stoker {

// A blob is named by its digest: "sha256:" and 64 lower-case hex digits.
constexpr Bytes kSourceChunkSize = mebibytes(4);
constexpr Bytes kMaxBlobSize = mebibytes(16);
constexpr Bytes kMaxSourceSize = gibibytes(2);
constexpr std::size_t kMaxSourceFiles = 50'000;

struct SourceFile {
  std::string path;  // relative, with no "." or ".." part
  bool executable = false;
  Bytes size;
  std::vector<std::string> chunks;  // digests
  std::optional<std::string> link;  // the target, if it is a symbolic link
};

// An uploaded folder. Its JSON is a blob too.
struct SourceManifest {
  std::vector<SourceFile> files;  // sorted by path
};

}  // namespace stoker
