#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "base/result.h"
#include "core/model/source.h"
#include "platform/os/file.h"

namespace stoker {

using FetchBlob = std::function<Result<std::string>(const std::string& digest)>;

// Fetches a manifest, and refuses one that is too large or whose paths could leave their folder or collide.
Result<SourceManifest> load_manifest(const std::string& digest, const FetchBlob& fetch);

// Writes the folder that `digest` names at `destination`, whole or not at all, owned by `owner`. Every blob
// is checked against its digest.
Result<> write_source_tree(const std::string& digest, const FetchBlob& fetch, const Path& destination,
                           uid_t owner);

}  // namespace stoker
