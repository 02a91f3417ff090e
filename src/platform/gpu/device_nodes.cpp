#include "platform/gpu/device_nodes.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/text.h"

namespace stoker {
namespace {

constexpr mode_t kCapabilityMode = 0444;  // as the driver has it

// Both tables have a name and a number on each line, though not in the same order.
Result<unsigned> look_up(const Path& table, std::string_view name) {
  const std::string text = TRY(read_file(table));
  for (const std::string_view line : split(text, '\n')) {
    const auto [first, second] = cut(trim(line), ' ');
    if (first == name || second == name) {
      if (const std::optional<std::int64_t> number = parse_integer(first == name ? second : first)) {
        return static_cast<unsigned>(*number);
      }
    }
  }
  return fail(ErrorCode::Unavailable, "{} does not list {}; MIG needs NVIDIA's driver 450.80 or later", table,
              name);
}

}  // namespace

Result<DeviceNode> find_device(const Path& path) {
  struct stat status{};
  TRY(check_call(stat(path.c_str(), &status), "find {}", path));
  if (!S_ISCHR(status.st_mode)) {
    return fail(ErrorCode::Unavailable, "{} is not a device", path);
  }
  return DeviceNode{path, static_cast<int>(major(status.st_rdev)), static_cast<int>(minor(status.st_rdev))};
}

Result<DeviceNode> capability_device(const Path& proc, const Path& devices, std::string_view capability) {
  const unsigned number = TRY(look_up(proc / "driver/nvidia-caps/mig-minors", capability));
  const Path path = devices / kCapabilityFolder / fmt::format("nvidia-cap{}", number);
  if (!path_exists(path)) {
    const dev_t device = makedev(TRY(look_up(proc / "devices", "nvidia-caps")), number);
    TRY(make_folder(path.parent_path()));
    if (mknod(path.c_str(), S_IFCHR | kCapabilityMode, device) != 0 && errno != EEXIST) {
      return fail_errno("make {}", path);
    }
    TRY(check_call(chmod(path.c_str(), kCapabilityMode), "set the mode of {}", path));
  }
  return find_device(path);
}

}  // namespace stoker
