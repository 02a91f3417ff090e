#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "platform/os/file.h"
#include "platform/os/process.h"

namespace stoker {

// The variables and files that this machine's settings are read from. Paths are as the machine knows them.
struct HostView {
  Environment environment;
  Path root;

  std::string variable(const std::string& name) const;  // empty if it is not set

  Path locate(const Path& path) const;               // below `root`
  Result<std::string> read(const Path& path) const;  // empty if there is no such file

  // This user's, then that of the user who ran sudo, whose settings are the ones that they expect.
  std::vector<Path> homes() const;
  Path config_folder(const Path& home) const;
  std::vector<Path> system_config_folders() const;

  // Replaces a leading "~".
  Path expand_home(std::string_view path) const;
};

// The parts between spaces, tabs and line ends.
std::vector<std::string> split_words(std::string_view text);

}  // namespace stoker
