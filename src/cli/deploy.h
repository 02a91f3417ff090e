#pragma once

#include "platform/os/file.h"
#include "protocol/spec_file.h"

namespace stoker::cli {

struct DeployOptions {
  Path file;
  SpecOverrides overrides;
  bool dry_run = false;
  bool json = false;
};

// Deploys the file's endpoints in turn, and goes on after one that fails to start.
Result<> run_deploy(const DeployOptions& options);

}  // namespace stoker::cli
