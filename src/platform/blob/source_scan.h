#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/model/source.h"
#include "platform/os/file.h"

// The client's side of an upload: which files of a folder go, and their chunks.
namespace stoker {

struct ScanOptions {
  bool top_level_python_only = false;
  Bytes max_size = kMaxSourceSize;
  std::size_t max_files = kMaxSourceFiles;
};

struct SourceScan {
  Path folder;              // canonical
  SourceManifest manifest;  // its files have no chunks until `add_chunks`
  Bytes size;
  std::vector<std::string> notes;  // of what was left out or followed where the user may not expect it
};

// Reads no file but the .gitignore files in the folder, and above it within a Git repository. Leaves out
// .git, .venv, .env, __pycache__, Python environments, Stoker's data folders, sockets, pipes and devices. A
// link that stays inside the folder becomes a relative one, and a link to a file outside becomes that file.
Result<SourceScan> scan_source(const Path& folder, const ScanOptions& options = {});

// Reads the file and fills in its digests.
Result<> add_chunks(const Path& folder, SourceFile& file);

// Fails if the file has changed since `add_chunks`.
Result<std::string> read_chunk(const Path& folder, const SourceFile& file, std::size_t index);

}  // namespace stoker
