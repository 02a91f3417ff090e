#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/records.h"
#include "platform/store/database.h"

// Jobs, their runs and their workers.
namespace stoker::store {

constexpr int kRunsKept = 20;  // of each job

// How much of what has ended a tenant keeps. Its jobs and its arrays' elements are counted apart, so that a
// sweep does not push out everything else.
struct JobHistory {
  int jobs = 10'000;
  int elements = kMaxArrayCount;
  int whole_logs = 1000;  // older ones keep only their end
  Bytes log_end = kibibytes(16);
};

// These are for `commit` and `load_state`.
Result<> write(Database& database, const Job& job, const JobHistory& kept = {});
Result<> write(Database& database, const Run& run);
Result<> write(Database& database, const ChangedWorker& changed);
Result<> write(Database& database, const RecentUse& use);
Result<> load_jobs(Database& database, StoredState& state);

Result<std::optional<Job>> find_job(Database& database, TenantId tenant, JobId id);
Result<std::optional<Job>> latest_job(Database& database, TenantId tenant, const std::string& name);
Result<std::optional<Job>> find_element(Database& database, const Job& array, int index);

// The newest first, without arrays' elements.
Result<std::vector<Job>> list_jobs(Database& database, TenantId tenant, std::optional<JobState> state,
                                   int limit);

// Of the newest `limit` jobs, each name once.
Result<std::vector<std::string>> job_names(Database& database, TenantId tenant, int limit);

// The oldest first.
Result<std::vector<Run>> runs_of(Database& database, TenantId tenant, JobId job);

}  // namespace stoker::store
