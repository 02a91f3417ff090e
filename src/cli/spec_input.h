#pragma once

#include <memory>
#include <vector>

#include "cli/api_client.h"
#include "platform/blob/source_scan.h"
#include "protocol/spec_file.h"

// Specs on their way from this machine to the server.
namespace stoker::cli {

template <typename Spec>
struct LocalSpec {
  Spec spec;                         // its `source` is an absolute path, until it is uploaded
  std::shared_ptr<SourceScan> scan;  // if it has one; shared by those with the same
};

template <typename Spec>
using LocalSpecs = std::vector<LocalSpec<Spec>>;

// Checked as far as is possible without a server. These say what the file holds of the other kind.
Result<LocalSpecs<EndpointSpec>> read_endpoints(const Path& file, const SpecOverrides& overrides);
Result<LocalSpecs<JobSpec>> read_jobs(const Path& file, const SpecOverrides& overrides);

// For a job that has no file, and whose `source` is relative to the working directory.
Result<LocalSpecs<JobSpec>> with_source_scanned(JobSpec spec);

template <typename Spec>
Result<> print_dry_run(const LocalSpecs<Spec>& locals, bool json);

// Makes each `source` the digest of what was uploaded.
template <typename Spec>
Result<> upload_sources(ApiClient& server, LocalSpecs<Spec>& locals);

}  // namespace stoker::cli
