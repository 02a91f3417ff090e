#pragma once

#include <string>

#include "cli/up.h"

namespace stoker::cli {

struct DoctorOptions {
  Path data_dir{kDefaultDataDir};
  std::string sandbox_subnet{kDefaultSandboxSubnet};
  bool json = false;
};

// Fails if any finding is bad.
Result<> run_doctor(const DoctorOptions& options);

}  // namespace stoker::cli
