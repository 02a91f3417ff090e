#include "platform/blob/blob_folder.h"

#include "base/text.h"
#include "core/model/source.h"
#include "platform/os/crypto.h"

namespace stoker {

Result<Path> BlobFolder::path_of(TenantId tenant, std::string_view digest) const {
  if (!is_digest(digest)) {
    return fail(ErrorCode::InvalidInput,
                "{:?} is not a digest, which is sha256: and 64 lower-case hex digits", digest.substr(0, 80));
  }
  const std::string_view hex = cut(digest, ':').second;
  return root_ / tenant.text() / hex.substr(0, 2) / hex;
}

Result<bool> BlobFolder::has(TenantId tenant, std::string_view digest) const {
  return path_exists(TRY(path_of(tenant, digest)));
}

Result<> BlobFolder::put(TenantId tenant, std::string_view digest, std::string_view contents) const {
  const Path path = TRY(path_of(tenant, digest));
  if (const std::string actual = digest_of(contents); actual != digest) {
    return fail(ErrorCode::InvalidInput, "the upload's digest is {}, not {}; upload it again", actual,
                digest);
  }
  TRY(make_folder(root_, 0700));
  TRY(make_folder(path.parent_path()));
  return replace_file(path, contents, 0600, Sync::Yes);
}

Result<std::string> BlobFolder::get(TenantId tenant, std::string_view digest) const {
  const Path path = TRY(path_of(tenant, digest));
  if (!path_exists(path)) {
    return fail(ErrorCode::NotFound, "the blob {} has not been uploaded", digest);
  }
  std::string contents = TRY(read_file(path, kMaxBlobSize));
  if (digest_of(contents) != digest) {
    TRY(remove_tree(path));  // so that the next deploy finds it missing
    return fail(ErrorCode::NotFound, "the stored blob {} was damaged; deploy again to upload it afresh",
                digest);
  }
  return contents;
}

}  // namespace stoker
