#include "platform/blob/source_tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/os/crypto.h"
#include "protocol/json.h"

namespace stoker {
namespace {

constexpr std::size_t kMaxPathLength = 2048;

Result<std::string> fetch_checked(const std::string& digest, const FetchBlob& fetch) {
  if (!is_digest(digest)) {
    return fail(ErrorCode::InvalidInput,
                "{:?} is not the digest of an upload; use `stoker deploy`, which uploads a folder",
                digest.substr(0, 80));
  }
  std::string contents = TRY(fetch(digest));
  if (digest_of(contents) != digest) {
    return fail(ErrorCode::Unavailable, "the blob {} arrived damaged", digest);
  }
  return contents;
}

bool is_plain_relative_path(std::string_view path) {
  const std::vector<std::string_view> parts = split(path, '/');
  const auto is_odd = [](std::string_view part) {
    return part == "." || part == ".." || part.contains('\0');
  };
  return !parts.empty() && path.size() <= kMaxPathLength && std::ranges::none_of(parts, is_odd) &&
         std::ssize(parts) == std::ranges::count(path, '/') + 1;
}

// No path lies below another, so none is ever written through a link.
Result<> check_paths(const SourceManifest& manifest) {
  std::set<std::string_view> paths;
  for (const SourceFile& file : manifest.files) {
    if (!is_plain_relative_path(file.path) || !paths.insert(file.path).second) {
      return fail(ErrorCode::InvalidInput, "the path {:?} is repeated, or is not a plain relative path",
                  file.path);
    }
  }
  for (const std::string_view path : paths) {
    for (std::size_t slash = path.find('/'); slash != std::string_view::npos;
         slash = path.find('/', slash + 1)) {
      if (paths.contains(path.substr(0, slash))) {
        return fail(ErrorCode::InvalidInput, "the path {:?} lies below a file or link", path);
      }
    }
  }
  return {};
}

Result<> check_size(const SourceManifest& manifest) {
  Bytes total;
  for (const SourceFile& file : manifest.files) {
    if (file.size < Bytes{} || file.size > kMaxSourceSize - total ||
        manifest.files.size() > kMaxSourceFiles) {
      return fail(ErrorCode::TooLarge, "it may have {} files and {}; put large files in a volume",
                  kMaxSourceFiles, to_text(kMaxSourceSize));
    }
    total += file.size;
  }
  return {};
}

Result<> make_owned_folder(const Path& path, uid_t owner) {
  if (path_exists(path)) {
    return {};
  }
  TRY(make_owned_folder(path.parent_path(), owner));
  TRY(make_folder(path));
  return set_owner(path, owner);
}

Result<> write_contents(const SourceFile& file, const FetchBlob& fetch, const Path& path) {
  const Fd out = TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
  Bytes written;
  for (const std::string& chunk : file.chunks) {
    const std::string contents = TRY(fetch_checked(chunk, fetch));
    written += Bytes{std::ssize(contents)};
    if (written > file.size) {
      break;
    }
    TRY(write_all(out.get(), contents));
  }
  if (written != file.size) {
    return fail(ErrorCode::InvalidInput, "its chunks do not add up to its size");
  }
  TRY(check_call(fchmod(out.get(), file.executable ? 0755 : 0644), "set its mode"));
  return check_call(fdatasync(out.get()), "flush it");
}

Result<> write_files(const SourceManifest& manifest, const FetchBlob& fetch, const Path& root, uid_t owner) {
  TRY(make_owned_folder(root, owner));
  for (const SourceFile& file : manifest.files) {
    const Path path = root / file.path;
    TRY(make_owned_folder(path.parent_path(), owner));
    if (file.link) {
      TRY(check_call(symlink(file.link->c_str(), path.c_str()), "make the link {}", file.path));
    } else {
      TRY(write_contents(file, fetch, path).context(file.path));
    }
    TRY(set_owner(path, owner));
  }
  return {};
}

}  // namespace

Result<SourceManifest> load_manifest(const std::string& digest, const FetchBlob& fetch) {
  SourceManifest manifest = TRY(from_json<SourceManifest>(TRY(fetch_checked(digest, fetch))));
  TRY(check_size(manifest));
  TRY(check_paths(manifest));
  return manifest;
}

Result<> write_source_tree(const std::string& digest, const FetchBlob& fetch, const Path& destination,
                           uid_t owner) {
  const SourceManifest manifest = TRY(load_manifest(digest, fetch));
  return publish_folder(destination,
                        [&](const Path& draft) { return write_files(manifest, fetch, draft, owner); });
}

}  // namespace stoker
