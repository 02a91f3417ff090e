#include "roles/keeper/process_table.h"

#include <string>

#include "base/text.h"
#include "platform/os/file.h"

namespace stoker {
namespace {

// Of /proc/PID/stat, counted from the first after the program's name, which may hold anything.
constexpr std::size_t kStateField = 0;
constexpr std::size_t kParentField = 1;
constexpr std::size_t kGroupField = 2;
constexpr std::size_t kExitCodeField = 49;

// Empty if the process is gone.
std::vector<std::string> status_fields(pid_t pid) {
  const std::string stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const std::vector<std::string_view> fields =
      split(trim(std::string_view(stat).substr(stat.rfind(')') + 1)), ' ');
  return {fields.begin(), fields.end()};
}

}  // namespace

std::set<pid_t> groups_of_children(const std::vector<pid_t>& processes, pid_t parent) {
  std::set<pid_t> groups;
  for (const pid_t pid : processes) {
    const std::vector<std::string> fields = status_fields(pid);
    if (fields.size() <= kGroupField || parse_integer(fields[kParentField]) != parent) {
      continue;
    }
    // To kill(2), groups 0 and 1 would mean our own group and everybody.
    if (const std::int64_t group = parse_integer(fields[kGroupField]).value_or(0); group > 1) {
      groups.insert(static_cast<pid_t>(group));
    }
  }
  return groups;
}

std::optional<int> zombie_status(pid_t pid) {
  const std::vector<std::string> fields = status_fields(pid);
  if (fields.size() <= kExitCodeField || fields[kStateField] != "Z") {
    return std::nullopt;
  }
  return static_cast<int>(parse_integer(fields[kExitCodeField]).value_or(0));
}

}  // namespace stoker
