#include "platform/blob/gitignore.h"

#include <fnmatch.h>

#include <span>

#include "base/text.h"

namespace stoker {
namespace {

using Parts = std::span<const std::string>;

std::vector<std::string> parts_of(std::string_view path) {
  const std::vector<std::string_view> parts = split(path, '/');
  return {parts.begin(), parts.end()};
}

std::string_view without_trailing_spaces(std::string_view line) {
  std::size_t end = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\\') {
      end = ++i + 1;
    } else if (line[i] != ' ') {
      end = i + 1;
    }
  }
  return line.substr(0, end);
}

bool name_matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

// A table in place of backtracking, which many ** would make exponential.
bool path_matches(Parts pattern, Parts path) {
  // Whether the pattern so far matches the path's first i parts.
  std::vector<bool> matched(path.size() + 1);
  matched[0] = true;
  for (const std::string& part : pattern) {
    const bool spans_folders = part.size() > 1 && part.find_first_not_of('*') == std::string::npos;
    std::vector<bool> next(path.size() + 1);
    for (std::size_t i = 0; i <= path.size(); ++i) {
      const bool takes_one = i > 0 && matched[i - 1] && name_matches(part, path[i - 1]);
      const bool takes_none = matched[i] && &part != &pattern.back();
      next[i] = takes_one || (spans_folders && (takes_none || (i > 0 && next[i - 1])));
    }
    matched = std::move(next);
  }
  return matched.back();
}

}  // namespace

void IgnoreRules::add(std::string_view folder, std::string_view contents) {
  if (constexpr std::string_view kMark = "\uFEFF"; contents.starts_with(kMark)) {
    contents.remove_prefix(kMark.size());
  }
  for (std::string_view line : split(contents, '\n')) {
    line = without_trailing_spaces(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
    if (line.starts_with('#')) {
      continue;
    }
    Rule rule{.depth = split(folder, '/').size(), .negated = line.starts_with('!')};
    line.remove_prefix(rule.negated ? 1 : 0);
    rule.parts = parts_of(line);
    rule.folders_only = line.ends_with('/');
    rule.anchored = line.starts_with('/') || rule.parts.size() > 1;
    if (!rule.parts.empty() && !line.contains("//")) {
      rules_.push_back(std::move(rule));
    }
  }
}

bool IgnoreRules::ignores(std::string_view path, bool is_folder) const {
  const std::vector<std::string> parts = parts_of(path);
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if (rule->depth >= parts.size() || (rule->folders_only && !is_folder)) {
      continue;
    }
    if (rule->anchored ? path_matches(rule->parts, Parts(parts).subspan(rule->depth))
                       : name_matches(rule->parts.front(), parts.back())) {
      return !rule->negated;
    }
  }
  return false;
}

}  // namespace stoker
