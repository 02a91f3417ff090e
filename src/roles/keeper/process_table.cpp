#include "roles/keeper/process_table.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <csignal>
#include <string>

#include "base/text.h"
#include "platform/os/file.h"

namespace stoker {
namespace {

// Of /proc/PID/stat, counted from the first after the program's name, which may hold anything.
constexpr std::size_t kStateField = 0;
constexpr std::size_t kParentField = 1;
constexpr std::size_t kGroupField = 2;
constexpr std::size_t kFlagsField = 6;
constexpr std::size_t kPendingField = 28;
constexpr std::size_t kExitCodeField = 49;

constexpr std::int64_t kDyingOfSignal = 0x400;  // the kernel's PF_SIGNALED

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

// The kernel marks each thread with SIGKILL, whichever signal is to end the process.
bool is_being_killed(pid_t pid) {
  const std::vector<std::string> fields = status_fields(pid);
  const auto has = [&](std::size_t field, std::int64_t bit) {
    return field < fields.size() && (parse_integer(fields[field]).value_or(0) & bit) != 0;
  };
  return has(kPendingField, 1 << (SIGKILL - 1)) || has(kFlagsField, kDyingOfSignal);
}

bool has_open(pid_t pid, const std::vector<DeviceNode>& devices) {
  const Path folder = fmt::format("/proc/{}/fd", pid);
  return std::ranges::any_of(list_folder(folder).value_or(std::vector<std::string>()),
                             [&](const std::string& name) {
                               struct stat file{};
                               return stat((folder / name).c_str(), &file) == 0 && S_ISCHR(file.st_mode) &&
                                      std::ranges::any_of(devices, [&](const DeviceNode& device) {
                                        return file.st_rdev == makedev(device.major, device.minor);
                                      });
                             });
}

}  // namespace stoker
