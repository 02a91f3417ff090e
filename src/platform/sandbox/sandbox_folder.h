#pragma once

#include <string>

#include "core/model/sandbox.h"
#include "platform/os/file.h"

namespace stoker {

// The folder that the agent makes for a sandbox and its keeper, and removes after them.
class SandboxFolder {
 public:
  explicit SandboxFolder(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }
  Path config() const { return path_ / "sandbox.json"; }
  Path keeper_log() const { return path_ / "keeper.log"; }

  // The tenant can change anything below these two, so nothing outside may follow a path there.
  Path root() const { return path_ / "root"; }
  Path tmp() const { return path_ / "tmp"; }

  Result<SandboxConfig> read_config() const;
  Result<> write_config(const SandboxConfig& config) const;

  // The keeper's socket.
  Result<Fd> listen() const;
  Result<Fd> connect() const;

 private:
  Path path_;
};

// Every cgroup of a sandbox is a sibling whose name begins with this.
std::string cgroup_prefix(SandboxId sandbox);

}  // namespace stoker
