#pragma once

#include "base/result.h"
#include "platform/os/file.h"

// Each tries what a sandbox will need, in namespaces of its own that vanish with it. They need root.
namespace stoker {

Result<> try_user_namespace();

// Whether the file system that holds `folder`, or would hold it, can be an overlay's upper layer.
Result<> try_overlay(const Path& folder);

Result<> try_veth();
Result<> try_gang_link();
Result<> try_firewall();

Path nearest_existing_folder(const Path& path);

}  // namespace stoker
