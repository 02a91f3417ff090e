#pragma once

#include <span>
#include <vector>

#include "core/model/log_line.h"
#include "platform/store/database.h"

// Each endpoint's and job's latest output. A stored line's number is its position in bytes, so that one
// comparison bounds it.
namespace stoker::store {

constexpr Bytes kLogBytesKept = mebibytes(8);  // for each
constexpr Bytes kLogLineOverhead{64};

// A line that this sandbox has sent before is passed over. The server's own lines have no sandbox.
Result<> append_log(Database& database, TenantId tenant, OwnerId owner, SandboxId sandbox,
                    std::span<const LogLine> lines);

// Keeps only its end.
Result<> shorten_log(Database& database, TenantId tenant, OwnerId owner, Bytes kept);

Result<std::vector<LogLine>> read_log(Database& database, TenantId tenant, OwnerId owner, std::int64_t after,
                                      int limit);

// The `after` that gives the last `count` lines.
Result<std::int64_t> log_tail_start(Database& database, TenantId tenant, OwnerId owner, std::int64_t count);

}  // namespace stoker::store
