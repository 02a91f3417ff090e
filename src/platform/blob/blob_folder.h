#pragma once

#include <string>
#include <string_view>

#include "base/id.h"
#include "base/result.h"
#include "platform/os/file.h"

namespace stoker {

// Blobs in a folder, each tenant's apart, so that knowing a digest gives no access. Safe from any thread.
class BlobFolder {
 public:
  explicit BlobFolder(Path root) : root_(std::move(root)) {}

  Result<bool> has(TenantId tenant, std::string_view digest) const;
  Result<> put(TenantId tenant, std::string_view digest, std::string_view contents) const;
  Result<std::string> get(TenantId tenant, std::string_view digest) const;

 private:
  Result<Path> path_of(TenantId tenant, std::string_view digest) const;

  Path root_;
};

}  // namespace stoker
