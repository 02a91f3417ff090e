#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "core/model/endpoint.h"
#include "core/model/log_line.h"
#include "core/model/node.h"
#include "core/model/replica.h"
#include "protocol/json.h"

// The bodies of the REST API, for to_json and from_json. docs/api.md lists the routes.
namespace stoker::api {

struct Info {
  std::string version;
  std::string gateway_url;
  std::string tenant;
  bool administrator = false;
};

struct Digests {
  std::vector<std::string> digests;
};

struct Deployment {
  std::string name;
  int revision = 0;
  bool changed = false;
  std::string url;
};

struct RevisionView {
  int number = 0;
  RevisionState state = RevisionState::Starting;
  std::string reason;  // why it failed, or what it waits for
  Time created;
  std::optional<StartReport> start;  // of its latest replica
};

struct ReplicaView {
  ReplicaId id;
  int revision = 0;
  std::string node;
  ReplicaState state = ReplicaState::Starting;
  int pid = 0;
  int in_flight = 0;
  Time created;
  Allocation allocation;
  std::string gpus;  // in words, such as "A100-80GB #0 (simulated)"
  std::optional<StartReport> start;
  std::optional<Exit> exit;
  bool resuming = false;               // it is starting from being parked
  std::optional<Bytes> parked_memory;  // the host memory that it holds, while it is parked
};

struct TemplateView {
  std::string node;
  TemplateState state = TemplateState::Preparing;
  bool snapshot = false;
  Bytes memory;
  std::string note;
};

struct TierView {
  Tier tier = Tier::Warm;
  bool usable = false;
  std::string reason;  // why not, or a caveat on one that is usable
};

enum class EndpointState : std::uint8_t {
  Starting,
  Waiting,  // for capacity
  Ready,
  Idle,     // at zero, or with only parked replicas
  Failing,  // its replicas do not start, or keep crashing
  Failed,   // no revision ever started
  Deleting,
};

struct EndpointView {
  std::string name;
  std::string url;
  EndpointState state = EndpointState::Idle;
  std::string reason;
  Tier tier = Tier::Fresh;  // that the next call would get
  int revision = 0;         // the one that serves, or else the latest
  int queued = 0;
  int in_flight = 0;
  Time created;
  EndpointSpec spec;
  std::vector<ReplicaView> replicas;  // those that have not ended
  std::vector<ReplicaView> exits;  // the latest that have, newest first; only when one endpoint is asked for
  std::vector<TemplateView> templates;
  std::vector<TierView> tiers;  // the fastest first; only when one endpoint is asked for
};

struct CoolRequest {
  std::optional<Tier> to;  // by default the fastest below warm that the endpoint has
};

// As `stoker logs --json` prints it.
struct LogLineView {
  std::int64_t number = 0;
  Time time;
  std::string origin;
  LogStream stream = LogStream::Stdout;
  std::string text;
};

struct LogPage {
  std::vector<LogLine> lines;
  std::int64_t next = 0;  // the `after` that continues from here
};

struct GpuView {
  Gpu gpu;
  Bytes memory_allocated;
  MilliGpu compute_allocated;
  bool quarantined = false;
};

struct NodeView {
  std::string name;
  bool connected = false;
  MilliCpu cpu;
  MilliCpu cpu_reserved;
  Bytes memory;
  Bytes memory_reserved;
  std::vector<GpuView> gpus;
  std::string pool;
  std::map<std::string, std::string> labels;
  std::string address;
  bool rdma = false;
  int quarantined_gpus = 0;  // those that it no longer has too
  int parked_replicas = 0;
  Bytes parked_memory;  // part of `memory_reserved`
};

// The file that `stoker login` saves.
struct Login {
  std::string url;
  std::string token;
};

// {"error": {"code", "message"}}
struct ErrorDetail {
  std::string code;
  std::string message;
  std::optional<std::string> traceback;  // of a Python handler's exception
};

struct ErrorBody {
  ErrorDetail error;
};

std::string error_json(std::string_view code, std::string_view message);
std::string error_json(const Error& error);
int http_status(ErrorCode code);

// The error that a response with this status and body stands for, whatever the body holds.
Error error_from_response(int status, std::string_view body);

}  // namespace stoker::api
