#include "platform/os/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/unit_text.h"
#include "platform/os/crypto.h"
#include "platform/os/log.h"

namespace stoker {
namespace {

Path sibling_draft(const Path& path) {
  return path.parent_path() / fmt::format(".draft-{}", random_hex(8));
}

Result<> write_new_file(const Path& path, std::string_view contents, mode_t mode, Sync sync) {
  const Fd file = TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
  TRY(write_all(file.get(), contents));
  TRY(check_call(fchmod(file.get(), mode), "set its mode"));
  return check_call(sync == Sync::Yes ? fsync(file.get()) : 0, "flush it");
}

}  // namespace

Result<Fd> open_file(const Path& path, int flags, mode_t mode) {
  return take_fd(open(path.c_str(), flags | O_CLOEXEC, mode), "open {}", path);
}

bool path_exists(const Path& path) {
  return access(path.c_str(), F_OK) == 0;
}

Result<std::string> read_file(const Path& path, Bytes limit) {
  const Fd file = TRY(open_file(path, O_RDONLY));
  return read_all(file.get(), limit).context(path.native());
}

Result<std::string> read_all(int fd, Bytes limit) {
  std::string contents;
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
    TRY(check_call(count, "read"));
    if (count == 0) {
      return contents;
    }
    contents.append(buffer.data(), static_cast<std::size_t>(count));
    if (std::ssize(contents) > limit.value) {
      return fail(ErrorCode::TooLarge, "it is larger than the limit of {}", to_rough_text(limit));
    }
  }
}

Result<> write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    TRY(check_call(count, "write"));
    data.remove_prefix(static_cast<std::size_t>(count));
  }
  return {};
}

Result<> write_setting(const Path& path, std::string_view value) {
  const Fd file = TRY(open_file(path, O_WRONLY));
  return check_call(TEMP_FAILURE_RETRY(write(file.get(), value.data(), value.size())), "write \"{}\" to {}",
                    value, path);
}

Result<> replace_file(const Path& path, std::string_view contents, mode_t mode, Sync sync) {
  const Path draft = sibling_draft(path);
  Result<> written = write_new_file(draft, contents, mode, sync).context(path.native());
  if (written) {
    written = check_call(rename(draft.c_str(), path.c_str()), "replace {}", path);
  }
  if (!written) {
    unlink(draft.c_str());
    return written;
  }
  if (sync == Sync::Yes) {
    const Fd folder =
        TRY(open_file(path.has_parent_path() ? path.parent_path() : ".", O_RDONLY | O_DIRECTORY));
    TRY(check_call(fsync(folder.get()), "flush the folder of {}", path));
  }
  return {};
}

Result<> make_folder(const Path& path, mode_t mode) {
  std::error_code ignored;
  if (path.empty() || std::filesystem::is_directory(path, ignored)) {
    return {};
  }
  TRY(make_folder(path.parent_path()));
  if (mkdir(path.c_str(), mode) != 0) {
    const int error = errno;
    if (error == EEXIST && std::filesystem::is_directory(path, ignored)) {
      return {};
    }
    return errno_failure(error, fmt::format("make the folder {}", path));
  }
  return check_call(chmod(path.c_str(), mode), "set the mode of {}", path);
}

Result<std::vector<std::string>> list_folder(const Path& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) {
    return errno_failure(error.value(), fmt::format("list {}", path));
  }
  std::ranges::sort(names);
  return names;
}

Result<> remove_tree(const Path& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error && error != std::errc::no_such_file_or_directory) {
    return errno_failure(error.value(), fmt::format("remove {}", path));
  }
  return {};
}

Result<> set_owner(const Path& path, uid_t owner) {
  return check_call(lchown(path.c_str(), owner, owner), "set the owner of {}", path);
}

Result<> publish_folder(const Path& folder, const std::function<Result<>(const Path& draft)>& fill) {
  if (path_exists(folder)) {
    return {};
  }
  TRY(make_folder(folder.parent_path()));
  const Path draft = sibling_draft(folder);
  Result<> made = fill(draft);
  if (made) {
    made = check_call(rename(draft.c_str(), folder.c_str()), "make {}", folder);
  }
  log::if_failed(remove_tree(draft));
  return path_exists(folder) ? Result<>() : made;
}

Result<Path> unpack(std::span<const EmbeddedFile> files, const Path& parent, mode_t mode) {
  std::string hashes;
  for (const EmbeddedFile& file : files) {
    hashes += sha256(file.path) + sha256(file.contents);
  }
  Path folder = parent / sha256(hashes).substr(0, 16);
  TRY(publish_folder(folder, [&](const Path& draft) -> Result<> {
    for (const EmbeddedFile& file : files) {
      TRY(make_folder((draft / file.path).parent_path()));
      TRY(write_new_file(draft / file.path, file.contents, mode, Sync::Yes).context(draft.native()));
    }
    return {};
  }));
  return folder;
}

Result<Fd> lock_file(const Path& path) {
  Fd file = TRY(open_file(path, O_RDWR | O_CREAT, 0600));
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) {
    return file;
  }
  if (errno == EWOULDBLOCK) {
    return fail(ErrorCode::Conflict, "another process holds {}", path);
  }
  return fail_errno("lock {}", path);
}

Result<TempFolder> TempFolder::make() {
  const char* parent = std::getenv("TMPDIR");
  std::string path = fmt::format("{}/stoker-XXXXXX", parent != nullptr && *parent != '\0' ? parent : "/tmp");
  if (mkdtemp(path.data()) == nullptr) {
    return fail_errno("make the temporary folder {}", path);
  }
  return TempFolder(path);
}

TempFolder::~TempFolder() {
  if (!path_.empty()) {
    log::if_failed(remove_tree(path_));
  }
}

}  // namespace stoker
