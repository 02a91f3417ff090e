#include "platform/sandbox/cgroup.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <thread>

#include "base/text.h"
#include "platform/os/clock.h"
#include "platform/os/process.h"
#include "platform/sandbox/device_filter.h"

namespace stoker {
namespace {

constexpr std::int64_t kCpuPeriodUs = 100'000;
constexpr Duration kDestroyPatience = 10s;

// A number from a file of "name number" lines, or 0.
std::int64_t read_counter(const Path& file, std::string_view name) {
  const std::string text = read_file(file).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (const auto [key, value] = cut(line, ' '); key == name) {
      return parse_integer(value).value_or(0);
    }
  }
  return 0;
}

// From the line "MemAvailable:  16384 kB".
Bytes machine_memory_available() {
  const std::string text = read_file("/proc/meminfo").value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (const auto [key, value] = cut(line, ':'); key == "MemAvailable") {
      return kibibytes(parse_integer(cut(trim(value), ' ').first).value_or(0));
    }
  }
  return {};
}

Result<> write_number(const Path& file, std::int64_t number) {
  return write_setting(file, std::to_string(number));
}

// For files that exist only where the kernel has the feature.
Result<> write_if_there(const Path& file, std::int64_t number) {
  return path_exists(file) ? write_number(file, number) : Result<>();
}

Result<> inherit(const Path& folder, const char* setting) {
  return write_setting(folder / setting, TRY(read_file(folder.parent_path() / setting)));
}

std::string v1_rule(const DeviceNode& device) {
  return fmt::format("c {}:{} rw", device.major,
                     device.minor == kAnyMinor ? "*" : std::to_string(device.minor));
}

}  // namespace

Path Cgroup::file(const std::string& controller, const std::string& name) const {
  return Path(folders_.at(is_v2() ? "" : controller)) / name;
}

Cgroup Cgroup::child(const std::string& name) const {
  Folders folders = folders_;
  for (auto& [controller, folder] : folders) {
    folder = Path(folder) / name;
  }
  return Cgroup(std::move(folders));
}

Result<std::vector<std::string>> Cgroup::children() const {
  std::set<std::string> names;
  for (const auto& [controller, folder] : folders_) {
    std::error_code ignored;
    for (const std::string& name :
         path_exists(folder) ? TRY(list_folder(folder)) : std::vector<std::string>()) {
      if (std::filesystem::is_directory(Path(folder) / name, ignored)) {
        names.insert(name);
      }
    }
  }
  return std::vector(names.begin(), names.end());
}

bool Cgroup::exists() const {
  return !folders_.empty() &&
         std::ranges::all_of(folders_, [](const auto& entry) { return path_exists(entry.second); });
}

Result<> Cgroup::create() const {
  for (const auto& [controller, folder] : folders_) {
    if (mkdir(folder.c_str(), 0755) != 0 && errno != EEXIST) {
      return fail_errno("make the cgroup {}", folder);
    }
    // On v1 a new cpuset is empty, and takes no process.
    if (controller == "cpuset") {
      TRY(inherit(folder, "cpuset.cpus"));
      TRY(inherit(folder, "cpuset.mems"));
    }
  }
  return {};
}

Result<> Cgroup::enable_controllers_for_children() const {
  return is_v2() ? write_setting(file("", "cgroup.subtree_control"), "+cpu +memory +pids") : Result<>();
}

Result<> Cgroup::enable_cpusets_for_children() const {
  if (is_v2()) {
    return write_setting(file("", "cgroup.subtree_control"), "+cpuset");
  }
  if (!folders_.contains("cpuset")) {
    return fail(ErrorCode::Unavailable, "Stoker's cgroups are not in the cpuset hierarchy");
  }
  return {};
}

Result<> Cgroup::pin(const std::string& cpus) const {
  const Path setting = file("cpuset", "cpuset.cpus");
  if (!cpus.empty()) {
    return write_setting(setting, cpus);
  }
  // A cpuset that holds processes cannot be emptied.
  const Path parent = setting.parent_path().parent_path();
  return write_setting(setting, TRY(read_file(parent / (is_v2() ? "cpuset.cpus.effective" : "cpuset.cpus"))));
}

Result<> Cgroup::weigh(MilliCpu cpu) const {
  // One CPU weighs as much as an ordinary cgroup.
  return is_v2()
             ? write_number(file("cpu", "cpu.weight"), std::clamp<std::int64_t>(cpu.value / 10, 1, 10'000))
             : write_number(file("cpu", "cpu.shares"), std::clamp<std::int64_t>(cpu.value, 2, 262'144));
}

Result<> Cgroup::limit(const CgroupLimits& limits) const {
  const std::int64_t quota_us = limits.cpu_cap.value * kCpuPeriodUs / kOneCpu.value;
  TRY(weigh(limits.cpu_weight));
  TRY(write_number(file("pids", "pids.max"), limits.pids));
  if (is_v2()) {
    TRY(write_setting(file("cpu", "cpu.max"), fmt::format("{} {}", quota_us, kCpuPeriodUs)));
    TRY(write_number(file("memory", "memory.max"), limits.memory_cap.value));
    TRY(write_number(file("memory", "memory.oom.group"), 1));
    return write_if_there(file("memory", "memory.swap.max"), 0);
  }
  // v1 refuses a quota above an ancestor's, which then is the tighter cap anyway.
  Result<> capped = write_number(file("cpu", "cpu.cfs_quota_us"), quota_us);
  if (!capped && !has_capped_ancestor(quota_us)) {
    return capped;
  }
  // The limit on memory and swap together may never be the lower one.
  TRY(write_if_there(file("memory", "memory.memsw.limit_in_bytes"), -1));
  TRY(write_number(file("memory", "memory.limit_in_bytes"), limits.memory_cap.value));
  return write_if_there(file("memory", "memory.memsw.limit_in_bytes"), limits.memory_cap.value);
}

bool Cgroup::has_capped_ancestor(std::int64_t quota_us) const {
  const auto read_number = [](const Path& path) { return parse_integer(trim(read_file(path).value_or(""))); };
  for (Path folder = folders_.at("cpu"); folder.has_relative_path(); folder = folder.parent_path()) {
    const std::int64_t quota = read_number(folder / "cpu.cfs_quota_us").value_or(-1);
    if (quota > 0 &&
        quota * kCpuPeriodUs / read_number(folder / "cpu.cfs_period_us").value_or(1) <= quota_us) {
      return true;
    }
  }
  return false;
}

Result<> Cgroup::allow_only(const std::vector<DeviceNode>& devices) const {
  std::vector<DeviceNode> allowed{{"/dev/null", 1, 3},   {"/dev/zero", 1, 5},         {"/dev/full", 1, 7},
                                  {"/dev/random", 1, 8}, {"/dev/urandom", 1, 9},      {"/dev/tty", 5, 0},
                                  {"/dev/ptmx", 5, 2},   {"/dev/pts", 136, kAnyMinor}};
  allowed.insert(allowed.end(), devices.begin(), devices.end());
  if (is_v2()) {
    return attach_device_filter(folders_.at(""), allowed);
  }
  TRY(write_setting(file("devices", "devices.deny"), "a"));
  for (const DeviceNode& device : allowed) {
    TRY(write_setting(file("devices", "devices.allow"), v1_rule(device)));
  }
  return {};
}

Result<> Cgroup::add(pid_t pid) const {
  // `processes` reads the pids hierarchy, which is last by name, so a process joins that one first.
  for (auto entry = folders_.rbegin(); entry != folders_.rend(); ++entry) {
    TRY(write_number(Path(entry->second) / "cgroup.procs", pid));
  }
  return {};
}

Bytes Cgroup::memory_used() const {
  const Path stat = file("memory", "memory.stat");
  return {read_counter(stat, is_v2() ? "anon" : "rss") + read_counter(stat, "shmem")};
}

std::int64_t Cgroup::out_of_memory_kills() const {
  return read_counter(file("memory", is_v2() ? "memory.events" : "memory.oom_control"), "oom_kill");
}

Bytes Cgroup::memory_to_be_had() const {
  Bytes least = machine_memory_available();
  for (Path folder = file("memory", "").parent_path().parent_path(); path_exists(folder / "cgroup.procs");
       folder = folder.parent_path()) {
    const Path limit = folder / (is_v2() ? "memory.max" : "memory.limit_in_bytes");
    if (const std::optional<std::int64_t> most = parse_integer(trim(read_file(limit).value_or("")))) {
      const Path stat = folder / "memory.stat";
      const std::int64_t used = is_v2() ? read_counter(stat, "anon") + read_counter(stat, "shmem")
                                        : read_counter(stat, "total_rss") + read_counter(stat, "total_shmem");
      least = std::min(least, Bytes{*most - used});
    }
  }
  return least;
}

// v1's limit on memory and swap together lets the kernel swap when the machine is short.
Result<> Cgroup::keep_from_swap() const {
  return write_if_there(file("memory", is_v2() ? "memory.swap.max" : "memory.swappiness"), 0);
}

Result<> Cgroup::check_can_freeze() const {
  if (!is_v2() && !folders_.contains("freezer")) {
    return fail(ErrorCode::Unavailable,
                "the node's agent has no freezer cgroup. Mount that hierarchy at /sys/fs/cgroup/freezer, and "
                "restart the agent while the node is idle");
  }
  return {};
}

Result<> Cgroup::freeze() const {
  TRY(check_can_freeze());
  return is_v2() ? write_number(file("", "cgroup.freeze"), 1)
                 : write_setting(file("freezer", "freezer.state"), "FROZEN");
}

bool Cgroup::frozen() const {
  if (is_v2()) {
    return read_counter(file("", "cgroup.events"), "frozen") != 0;
  }
  return check_can_freeze() && trim(read_file(file("freezer", "freezer.state")).value_or("")) == "FROZEN";
}

Result<> Cgroup::thaw() const {
  if (is_v2()) {
    return write_number(file("", "cgroup.freeze"), 0);
  }
  return check_can_freeze() ? write_setting(file("freezer", "freezer.state"), "THAWED") : Result<>();
}

std::vector<pid_t> Cgroup::processes() const {
  const std::string text = read_file(file("pids", "cgroup.procs")).value_or("");
  std::vector<pid_t> pids;
  for (const std::string_view line : split(text, '\n')) {
    pids.push_back(static_cast<pid_t>(parse_integer(line).value_or(0)));
  }
  return pids;
}

// v2 stops listing a process while its last thread may still be closing a GPU.
bool Cgroup::populated() const {
  return is_v2() ? read_counter(file("", "cgroup.events"), "populated") != 0 : !processes().empty();
}

void Cgroup::kill() const {
  if (is_v2() && write_number(file("", "cgroup.kill"), 1)) {
    return;
  }
  kill_one_by_one();
  // On v1 a frozen process dies only when it runs again.
  std::ignore = thaw();
}

// First stops them from forking. A pid is signalled only if it is still listed after we hold it, since it
// might have passed to another process in between.
void Cgroup::kill_one_by_one() const {
  std::ignore = write_number(file("pids", "pids.max"), 0);
  std::vector<std::pair<pid_t, Fd>> held;
  for (const pid_t pid : processes()) {
    if (Result<Fd> pidfd = open_pidfd(pid)) {
      held.emplace_back(pid, std::move(*pidfd));
    }
  }
  const std::vector<pid_t> listed = held.empty() ? std::vector<pid_t>() : processes();
  const std::set<pid_t> still_here(listed.begin(), listed.end());
  for (const auto& [pid, pidfd] : held) {
    if (still_here.contains(pid)) {
      send_signal(pidfd, SIGKILL);
    }
  }
}

Result<> Cgroup::destroy() const {
  const Time deadline = now() + kDestroyPatience;
  for (const auto& [controller, folder] : folders_) {
    while (rmdir(folder.c_str()) != 0 && errno != ENOENT) {
      if (errno != EBUSY || now() > deadline) {
        return fail_errno("remove the cgroup {}", folder);
      }
      kill();
      std::this_thread::sleep_for(1ms);
    }
  }
  return {};
}

}  // namespace stoker
