#pragma once

#include <memory>
#include <vector>

#include "platform/blob/source_scan.h"
#include "protocol/spec_file.h"

namespace stoker::cli {

struct Deployable {
  EndpointSpec spec;                 // its `source` is an absolute path
  std::shared_ptr<SourceScan> scan;  // if it has one; shared by those with the same
};

// The endpoints of a Python file or a spec file, checked as far as is possible without a server.
Result<std::vector<Deployable>> read_deploy_input(const Path& file, const SpecOverrides& overrides);

}  // namespace stoker::cli
