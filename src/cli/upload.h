#pragma once

#include <string>

#include "cli/api_client.h"
#include "platform/blob/source_scan.h"

namespace stoker::cli {

// Sends the chunks that the server lacks, then the manifest, and gives the manifest's digest.
Result<std::string> upload_source(ApiClient& server, SourceScan scan);

// "12 files, 1.4 MiB"
std::string describe_size(const SourceScan& scan);

}  // namespace stoker::cli
