#pragma once

#include <string>

#include "platform/os/file.h"
#include "roles/sim/report.h"

namespace stoker::cli {

constexpr Bytes kMaxSimInputSize = mebibytes(256);

// What every simulation's command has.
struct SimOptions {
  bool json = false;
  Path report;
};

// A file that cannot be read is bad input.
Result<std::string> read_sim_input(const Path& path);

// So that a long run does not end with nowhere to write. An empty path is fine.
Result<> check_sim_output(const Path& path);
Result<> write_sim_output(const Path& path, std::string_view contents);

Result<> deliver(const sim::Report& report, const SimOptions& options);

}  // namespace stoker::cli
