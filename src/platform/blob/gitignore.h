#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker {

// The patterns of the .gitignore files that apply in one folder, as gitignore(5) describes them. All paths
// are relative to one top folder.
class IgnoreRules {
 public:
  // Adds the patterns of a file in `folder`. They win over those added before.
  void add(std::string_view folder, std::string_view contents);

  // Judges the path alone: the caller does not enter a folder that is ignored.
  bool ignores(std::string_view path, bool is_folder) const;

 private:
  struct Rule {
    std::size_t depth = 0;  // of its file's folder
    std::vector<std::string> parts;
    bool negated = false;
    bool folders_only = false;
    bool anchored = false;
  };

  std::vector<Rule> rules_;
};

}  // namespace stoker
