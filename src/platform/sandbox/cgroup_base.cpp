// Cgroup::find_base: which cgroups this machine has, and where in them Stoker may work.

#include <linux/magic.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "platform/sandbox/cgroup.h"

namespace stoker {
namespace {

constexpr const char* kRoot = "/sys/fs/cgroup";

bool lists(std::string_view text, char separator, std::string_view word) {
  const std::vector<std::string_view> words = split(trim(text), separator);
  return std::ranges::find(words, word) != words.end();
}

// From /proc/self/cgroup, whose lines are NUMBER:CONTROLLERS:PATH. The controller "" is v2.
Result<Path> own_cgroup(std::string_view controller) {
  const std::string memberships = TRY(read_file("/proc/self/cgroup"));
  for (const std::string_view line : split(memberships, '\n')) {
    const auto [controllers, path] = cut(cut(line, ':').second, ':');
    if (controller.empty() ? controllers.empty() : lists(controllers, ',', controller)) {
      const Path mount = controller.empty() ? Path(kRoot) : Path(kRoot) / controller;
      const Path folder = mount / Path(path).relative_path();
      // A container often has only its own cgroup mounted, under the host's name for it.
      return path != "/" && path_exists(folder) ? folder : mount;
    }
  }
  return fail(ErrorCode::Unavailable, "the kernel has no {} cgroup controller; check its command line",
              controller);
}

Result<Path> own_v1_cgroup(std::string_view controller) {
  Path folder = TRY(own_cgroup(controller));
  if (!path_exists(folder / "cgroup.procs")) {
    return fail(ErrorCode::Unavailable, "the {} cgroup hierarchy is not mounted at {}/{}; mount it there",
                controller, kRoot, controller);
  }
  return folder;
}

Result<bool> can_limit_children(const Path& folder) {
  const std::string offered = TRY(read_file(folder / "cgroup.controllers"));
  const bool is_true_root = !path_exists(folder / "cgroup.type");
  return std::ranges::all_of(std::array{"cpu", "memory", "pids"},
                             [&](std::string_view controller) { return lists(offered, ' ', controller); }) &&
         (is_true_root || TRY(read_file(folder / "cgroup.procs")).empty());
}

Result<Cgroup> find_v2_base() {
  for (Path folder = TRY(own_cgroup("")); folder != Path(kRoot).parent_path();
       folder = folder.parent_path()) {
    if (TRY(can_limit_children(folder))) {
      return Cgroup({{"", folder}});
    }
  }
  return fail(
      ErrorCode::Unavailable,
      "no cgroup at or above this process's is free of processes and has the cpu, memory and pids "
      "controllers. In a container, run it privileged with the host's cgroup namespace (--cgroupns=host)");
}

}  // namespace

Result<Cgroup> Cgroup::find_base() {
  struct statfs root{};
  TRY(check_call(statfs(kRoot, &root), "find {}", kRoot));
  if (root.f_type == CGROUP2_SUPER_MAGIC) {
    return find_v2_base();
  }
  Folders folders;
  for (const char* controller : {"cpu", "devices", "memory", "pids"}) {
    folders[controller] = TRY(own_v1_cgroup(controller));
  }
  // Only parking needs it.
  if (const Result<Path> freezer = own_v1_cgroup("freezer")) {
    folders["freezer"] = *freezer;
  }
  return Cgroup(std::move(folders));
}

Result<Cgroup> Cgroup::with_cpusets() const {
  if (is_v2()) {
    TRY(enable_cpusets_for_children());
    return *this;
  }
  Folders folders = folders_;
  folders["cpuset"] = TRY(own_v1_cgroup("cpuset"));
  return Cgroup(std::move(folders));
}

}  // namespace stoker
