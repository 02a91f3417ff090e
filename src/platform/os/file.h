#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/embedded_file.h"
#include "base/result.h"
#include "base/units.h"
#include "platform/os/fd.h"

// Files, with errors that name the action and the path. Every descriptor is close-on-exec.
namespace stoker {

using Path = std::filesystem::path;

Result<Fd> open_file(const Path& path, int flags, mode_t mode = 0);
bool path_exists(const Path& path);

// Fails with TooLarge past `limit`.
Result<std::string> read_file(const Path& path, Bytes limit = mebibytes(64));
Result<std::string> read_all(int fd, Bytes limit);
Result<> write_all(int fd, std::string_view data);

// Writes to a file that exists, in one call, as /proc and /sys need.
Result<> write_setting(const Path& path, std::string_view value);

enum class Sync : std::uint8_t { No, Yes };

// Readers see the old contents or the new, never a part. With Sync::Yes that holds after a power cut too.
Result<> replace_file(const Path& path, std::string_view contents, mode_t mode = 0644, Sync sync = Sync::No);

// Makes its parents too. What it makes has exactly `mode`, whatever the umask.
Result<> make_folder(const Path& path, mode_t mode = 0755);
Result<std::vector<std::string>> list_folder(const Path& path);  // sorted names

// Follows no link. A path that is already gone is fine.
Result<> remove_tree(const Path& path);

// Sets the user and the group, of a link itself if it is one.
Result<> set_owner(const Path& path, uid_t owner);

// Has `fill` make a draft folder, then gives that its name, so that `folder` is whole if it exists. Of
// several that race, one wins and all succeed.
Result<> publish_folder(const Path& folder, const std::function<Result<>(const Path& draft)>& fill);

// Writes the files into a folder below `parent` that is named by their contents, unless it is there already.
Result<Path> unpack(std::span<const EmbeddedFile> files, const Path& parent, mode_t mode = 0644);

// Held until the descriptor closes. Fails with Conflict if another process has it.
Result<Fd> lock_file(const Path& path);

// A folder in the system's temporary folder, removed with the object.
class TempFolder {
 public:
  static Result<TempFolder> make();
  TempFolder(TempFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~TempFolder();

  const Path& path() const { return path_; }

 private:
  explicit TempFolder(Path path) : path_(std::move(path)) {}

  Path path_;
};

}  // namespace stoker

template <>
struct fmt::formatter<stoker::Path> : fmt::formatter<std::string_view> {
  auto format(const stoker::Path& path, format_context& context) const {
    return formatter<std::string_view>::format(path.native(), context);
  }
};
