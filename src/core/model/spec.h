#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "core/model/resources.h"
#include "core/model/scheduling.h"

namespace stoker {

constexpr std::string_view kHostImage = "host";

struct ImageStep {
  std::vector<std::string> pip_install;

  bool operator==(const ImageStep&) const = default;
};

struct ImageSpec {
  std::string base{kHostImage};
  std::vector<ImageStep> steps;

  bool operator==(const ImageSpec&) const = default;
};

// A function or class that the runner serves.
struct PythonEntry {
  std::string entry;      // module:name
  bool snapshot = false;  // it has an @enter(snapshot=True) method

  bool operator==(const PythonEntry&) const = default;
};

// What to run, and with what.
struct Workload {
  ImageSpec image;
  std::optional<PythonEntry> python;  // or else `command`
  std::vector<std::string> command;
  std::vector<std::string> args;
  // A folder in a spec file. On the server it is the digest of that folder's manifest, "sha256:...".
  std::optional<std::string> source;
  std::map<std::string, std::string> env;
  std::map<std::string, std::string> volumes;  // path to volume
  ResourceRequest resources;

  bool operator==(const Workload&) const = default;
};

// How the gateway treats an endpoint's calls.
struct CallPolicy {
  int concurrency = 1;
  int max_queue = 20'000;
  Duration queue_timeout = 10min;  // waiting for a replica; in a spec it defaults to at least `start_timeout`
  Duration timeout = 10min;        // from the request's end to the answer's first byte
  Duration idle_timeout = 5min;    // between bytes, either way

  bool operator==(const CallPolicy&) const = default;
};

struct ScalePolicy {
  int min_replicas = 0;
  int max_replicas = 10;
  std::optional<Duration> keep_warm;  // none is `auto`
  bool park = false;                  // in a spec it defaults to true on at most one whole GPU or share

  bool operator==(const ScalePolicy&) const = default;
};

// In a spec file these fields are all at the top level.
struct EndpointSpec {
  std::string name;
  Workload workload;
  std::map<std::string, std::string> labels;
  std::optional<int> port;                // none: the server listens on $PORT
  std::optional<std::string> ready_path;  // none: ready when it accepts a connection
  Duration start_timeout = 10min;
  CallPolicy calls;
  ScalePolicy scale;
  SchedulingPolicy scheduling;

  bool operator==(const EndpointSpec&) const = default;
};

constexpr int kMaxWorkers = 4096;
constexpr int kMaxArrayCount = 100'000;

// A sweep: the same job `count` times, each with its index.
struct JobArray {
  int count = 1;
  std::optional<int> parallelism;  // how many may be placed at once; by default all

  bool operator==(const JobArray&) const = default;
};

struct JobSpec {
  std::string name;
  Workload workload;
  std::map<std::string, std::string> labels;
  SchedulingPolicy scheduling{.priority = kJobPriority};
  int workers = 1;
  std::optional<ResourceRequest> leader;  // what worker 0 asks for, if that differs
  std::optional<JobArray> array;
  int retries = 0;                     // after failures; an eviction uses none
  Duration grace = 30s;                // from SIGTERM to SIGKILL
  std::optional<Duration> time_limit;  // of each run
  std::vector<std::string> after;      // jobs that must succeed first
  bool host_network = false;

  bool operator==(const JobSpec&) const = default;
};

}  // namespace stoker
