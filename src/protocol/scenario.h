#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "core/model/node.h"
#include "core/model/settings.h"
#include "core/model/spec.h"
#include "core/model/tenant.h"

// A cluster and what is asked of it, for the simulator. docs/simulator.md has the file's fields. Its times
// count from the scenario's start, and things refer to each other by name.
namespace stoker::scenario {

constexpr int kMaxNodes = 20'000;
constexpr int kMaxJobs = 1'000'000;
constexpr Duration kLongest = 24h * 365 * 10;
constexpr int kAlways = 1'000'000;  // more failures than any job may retry

// What a node has unless it says otherwise.
constexpr MilliCpu kAmpleCpu = kOneCpu * 4096;
constexpr Bytes kAmpleMemory = gibibytes(64 * 1024LL);

struct Outage {
  Duration from{};
  std::optional<Duration> to;
};

// The node has this workload's image, source and volumes.
struct Data {
  std::optional<std::string> tenant;  // or else each tenant's
  Workload workload;
};

struct NodeEntry {
  Node node;                 // with no id, and no UUIDs
  std::vector<Outage> down;  // in order, and apart
  std::vector<Data> data;
};

struct TenantEntry {
  std::string name;
  TenantPolicy policy;
  MilliGpu recent_use;
};

// A worker or a replica that is there at the start.
struct Running {
  std::string node;
  std::vector<int> gpus;
  std::optional<int> slice_start;
  Duration ran{};
  std::optional<Duration> idle;  // of a replica
  bool done = false;             // a worker that has succeeded before the rest of its gang
  std::string place;             // in the file, for messages
};

struct JobEntry {
  std::string name;
  std::string tenant{kDefaultTenant};
  std::shared_ptr<const JobSpec> spec;  // but for its name and `after`; copies share it
  std::vector<std::string> after;
  Duration at{};
  Duration age{};  // it was submitted this long before the start
  std::optional<Duration> duration;
  int fails = 0;  // this many runs fail: at their end, or with no duration, at their start
  bool suspended = false;
  std::vector<Running> running;  // by rank; of an array, one element after another
  std::string refusal;           // its amounts are too large even to read
};

// It is deployed from the start, and has `calls` at every moment from `at`, for `duration`.
struct EndpointEntry {
  EndpointSpec spec;
  std::string tenant{kDefaultTenant};
  int calls = 0;
  Duration at{};
  std::optional<Duration> duration;
  std::vector<Running> running;
};

// Of the jobs and endpoints that `name` matches, `count` meet every condition. Those about a run are about
// the last.
struct Expectation {
  std::string name;          // may have * and ?, as may the nodes
  std::optional<int> count;  // by default all
  std::optional<std::string> state;
  std::optional<std::string> reason;  // a part of it
  std::optional<int> runs;
  std::optional<int> evictions;
  std::optional<Duration> start;
  std::optional<Duration> start_by;
  std::optional<Duration> end;
  std::vector<std::string> nodes;  // every worker is on one of these
  std::optional<std::string> leader_node;
  std::vector<std::vector<int>> gpus;  // every worker has one of these sets
  std::optional<std::string> slice;
  std::optional<int> slice_start;
  std::optional<int> node_count;  // that those which meet the rest are on, together
  std::string place;
};

struct Scenario {
  std::optional<Duration> until;
  SchedulerSettings settings;
  std::vector<NodeEntry> nodes;
  std::vector<TenantEntry> tenants;  // all that anything names
  std::vector<JobEntry> jobs;
  std::vector<EndpointEntry> endpoints;
  std::vector<Expectation> expect;
};

// The GPUs that text such as 8xH100-80GB stands for.
using GpuMaker = std::function<Result<std::vector<Gpu>>(std::string_view)>;

// Names are unique, and those of tenants and in `after` are known. Where work runs is not checked.
Result<Scenario> read(std::string_view bytes, std::string_view file, const GpuMaker& make_gpus);

// Without its expectations.
std::string to_yaml(const Scenario& scenario);
std::string to_json(const Scenario& scenario);

}  // namespace stoker::scenario
