#pragma once

#include "platform/os/file.h"
#include "protocol/spec_file.h"

namespace stoker::cli {

struct SubmitOptions {
  Path file;
  SpecOverrides overrides;
  bool wait = false;
  bool dry_run = false;
  bool json = false;
};

// Submits the file's jobs in order, and stops at one that the server refuses.
Result<> run_submit(const SubmitOptions& options);

}  // namespace stoker::cli
