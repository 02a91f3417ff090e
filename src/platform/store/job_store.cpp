#include "platform/store/job_store.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "platform/store/log_store.h"
#include "protocol/json.h"
#include "protocol/spec_json.h"

// As read_job expects them.
#define JOB_COLUMNS \
  "job_json, COALESCE(spec_json, (SELECT spec_json FROM jobs AS arrays WHERE arrays.id = jobs.array_id))"

namespace stoker::store {
namespace {

constexpr double kMicro = 1e6;

Result<Job> read_job(const Row& row) {
  Job job = TRY(from_json<Job>(row[0].text()));
  if (!row[1].is_null()) {
    job.spec =
        std::make_shared<const JobSpec>(TRY(job_spec_from_json(row[1].text()).context("a stored spec")));
  }
  return job;
}

Result<std::optional<Job>> first_job(const std::vector<Row>& rows) {
  if (rows.empty()) {
    return std::nullopt;
  }
  return TRY(read_job(rows[0]));
}

Result<std::vector<Run>> read_runs(Database& database, const std::vector<Row>& rows) {
  constexpr std::string_view kWorkers =
      "SELECT worker_json FROM workers WHERE job_id = $1 AND attempt = $2 ORDER BY worker_rank";
  std::vector<Run> runs;
  for (const Row& row : rows) {
    Run run = TRY(from_json<Run>(row[0].text()));
    for (const Row& worker : TRY(database.run(kWorkers, {run.job, run.attempt}))) {
      run.workers.push_back(TRY(from_json<Worker>(worker[0].text())));
    }
    runs.push_back(std::move(run));
  }
  return runs;
}

Result<> insert(Database& database, const Job& job) {
  const bool element = job.array_index.has_value();
  TRY(database.run(
      "INSERT INTO jobs (id, tenant_id, number, name, element, array_id, array_index, spec_json, state, "
      "job_json) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (id) DO NOTHING",
      {job.id, job.tenant, job.number, job.spec->name, element, element ? SqlValue(job.array) : SqlValue(),
       element ? SqlValue(*job.array_index) : SqlValue(),
       element ? SqlValue() : SqlValue(spec_to_json(*job.spec)), enum_name(job.state), to_json(job)}));
  return {};
}

// Counts `job` among those that have ended, which may make another too old.
Result<> add_to_history(Database& database, const Job& job, const JobHistory& kept) {
  const bool element = job.array_index.has_value();
  const std::vector<Row> counted = TRY(database.run(
      "UPDATE jobs SET end_number = 1 + COALESCE((SELECT MAX(end_number) FROM jobs WHERE tenant_id = $1 AND "
      "element = $2), 0) WHERE tenant_id = $1 AND id = $3 AND end_number IS NULL RETURNING end_number",
      {job.tenant, element, job.id}));
  if (counted.empty()) {
    return {};
  }
  const std::int64_t number = counted[0][0].number();
  constexpr std::string_view kByEnd =
      "SELECT id FROM jobs WHERE tenant_id = $1 AND element = $2 AND end_number = $3";
  for (const Row& old : TRY(database.run(kByEnd, {job.tenant, element, number - kept.whole_logs}))) {
    TRY(shorten_log(database, job.tenant, OwnerId{old[0].number()}, kept.log_end));
  }
  const std::int64_t too_old = number - (element ? kept.elements : kept.jobs);
  for (const Row& old : TRY(database.run(kByEnd, {job.tenant, element, too_old}))) {
    TRY(database.run(
        "DELETE FROM logs WHERE owner_id IN (SELECT id FROM jobs WHERE id = $1 OR array_id = $1)", {old[0]}));
    TRY(database.run("DELETE FROM jobs WHERE id = $1", {old[0]}));
  }
  return {};
}

}  // namespace

Result<> write(Database& database, const Job& job, const JobHistory& kept) {
  if (job.version == 1) {
    TRY(insert(database, job));
  } else {
    TRY(database.run(
        "UPDATE jobs SET state = $1, job_json = $2 WHERE tenant_id = $3 AND id = $4 AND end_number IS NULL",
        {enum_name(job.state), to_json(job), job.tenant, job.id}));
  }
  return is_final(job.state) ? add_to_history(database, job, kept) : Result<>();
}

Result<> write(Database& database, const Run& run) {
  TRY(database.run(
      "INSERT INTO runs (job_id, attempt, tenant_id, run_json, ended) VALUES ($1, $2, $3, $4, $5) "
      "ON CONFLICT (job_id, attempt) DO UPDATE SET run_json = excluded.run_json, ended = excluded.ended "
      "WHERE runs.ended IS NULL",
      {run.job, run.attempt, run.tenant, to_json(run), run.end ? SqlValue(*run.end) : SqlValue()}));
  if (run.outcome) {
    return {};  // its workers were stored when it started, and each has been since it changed
  }
  for (int rank = 0; rank < std::ssize(run.workers); ++rank) {
    TRY(write(database, ChangedWorker{run.job, run.attempt, rank, run.workers[rank]}));
  }
  TRY(database.run("DELETE FROM runs WHERE job_id = $1 AND attempt <= $2",
                   {run.job, run.attempt - kRunsKept}));
  return {};
}

Result<> write(Database& database, const ChangedWorker& changed) {
  TRY(database.run(
      "INSERT INTO workers (job_id, attempt, worker_rank, worker_json) VALUES ($1, $2, $3, $4) "
      "ON CONFLICT (job_id, attempt, worker_rank) DO UPDATE SET worker_json = excluded.worker_json",
      {changed.job, changed.attempt, changed.rank, to_json(changed.worker)}));
  return {};
}

Result<> write(Database& database, const RecentUse& use) {
  TRY(database.run(
      "INSERT INTO recent_use (tenant_id, micro_gpus, as_of) VALUES ($1, $2, $3) "
      "ON CONFLICT (tenant_id) DO UPDATE SET micro_gpus = excluded.micro_gpus, as_of = excluded.as_of",
      {use.tenant, static_cast<std::int64_t>(std::llround(use.gpus * kMicro)), use.as_of}));
  return {};
}

Result<> load_jobs(Database& database, StoredState& state) {
  constexpr std::string_view kJobs =
      "SELECT job_json, spec_json FROM jobs WHERE end_number IS NULL ORDER BY number, element, array_index";
  std::unordered_map<JobId, std::shared_ptr<const JobSpec>> arrays;
  for (const Row& row : TRY(database.run(kJobs))) {
    Job job = TRY(read_job(row));
    if (job.tally) {
      arrays.emplace(job.id, job.spec);
    } else if (job.array) {
      job.spec = arrays.at(job.array);
    }
    state.jobs.push_back(std::move(job));
  }
  state.runs = TRY(read_runs(database, TRY(database.run("SELECT run_json FROM runs WHERE ended IS NULL"))));
  state.last_job_number = TRY(database.run("SELECT COALESCE(MAX(number), 0) FROM jobs"))[0][0].number();
  for (const Row& row : TRY(database.run("SELECT tenant_id, micro_gpus, as_of FROM recent_use"))) {
    state.recent_use.push_back(
        {{row[0].number()}, static_cast<double>(row[1].number()) / kMicro, row[2].time()});
  }
  return {};
}

Result<std::optional<Job>> find_job(Database& database, TenantId tenant, JobId id) {
  return first_job(
      TRY(database.run("SELECT " JOB_COLUMNS " FROM jobs WHERE tenant_id = $1 AND id = $2", {tenant, id})));
}

Result<std::optional<Job>> latest_job(Database& database, TenantId tenant, const std::string& name) {
  constexpr std::string_view kQuery =
      "SELECT " JOB_COLUMNS
      " FROM jobs WHERE tenant_id = $1 AND element = 0 AND name = $2 ORDER BY number DESC LIMIT 1";
  return first_job(TRY(database.run(kQuery, {tenant, name})));
}

Result<std::optional<Job>> find_element(Database& database, const Job& array, int index) {
  constexpr std::string_view kQuery =
      "SELECT " JOB_COLUMNS " FROM jobs WHERE array_id = $1 AND array_index = $2";
  return first_job(TRY(database.run(kQuery, {array.id, index})));
}

Result<std::vector<Job>> list_jobs(Database& database, TenantId tenant, std::optional<JobState> state,
                                   int limit) {
  constexpr std::string_view kQuery =
      "SELECT " JOB_COLUMNS
      " FROM jobs WHERE tenant_id = $1 AND element = 0 AND $2 IN ('', state) ORDER BY number DESC LIMIT $3";
  std::vector<Job> jobs;
  for (const Row& row :
       TRY(database.run(kQuery, {tenant, state ? enum_name(*state) : std::string(), limit}))) {
    jobs.push_back(TRY(read_job(row)));
  }
  return jobs;
}

Result<std::vector<std::string>> job_names(Database& database, TenantId tenant, int limit) {
  constexpr std::string_view kQuery =
      "SELECT DISTINCT name FROM (SELECT name FROM jobs WHERE tenant_id = $1 AND element = 0 "
      "ORDER BY number DESC LIMIT $2) AS newest ORDER BY name";
  std::vector<std::string> names;
  for (const Row& row : TRY(database.run(kQuery, {tenant, limit}))) {
    names.push_back(row[0].text());
  }
  return names;
}

Result<std::vector<Run>> runs_of(Database& database, TenantId tenant, JobId job) {
  constexpr std::string_view kQuery =
      "SELECT run_json FROM runs WHERE tenant_id = $1 AND job_id = $2 ORDER BY attempt";
  return read_runs(database, TRY(database.run(kQuery, {tenant, job})));
}

}  // namespace stoker::store
