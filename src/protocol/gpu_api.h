#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "core/model/gpu.h"
#include "core/model/gpu_health.h"
#include "core/model/node.h"
#include "protocol/json.h"

// The bodies of the routes that show GPUs, and take them out of service.
namespace stoker::api {

// The first that applies.
enum class GpuState : std::uint8_t {
  Quarantined,
  Gone,  // its node no longer has it; only in the answer to its release
  NodeDown,
  Strained,  // placement avoids it
  InUse,
  Free,
};

// One replica or worker on a GPU.
struct GpuHolderView {
  std::string tenant;
  std::string name;
  ReplicaId id;
  GpuGrant grant;
  int gpus = 1;  // that it holds; the next two are over all of them
  std::optional<Bytes> memory_used;
  std::optional<int> compute_pct;
};

struct QuarantineView {
  std::string reason;
  Time since;
  std::string next_step;
};

// Of a quarantined GPU that its node no longer has, only the id, node, state and quarantine are known.
struct GpuListing {
  std::string id;  // its UUID
  std::string node;
  std::optional<int> index;
  std::optional<std::string> model;
  bool simulated = false;
  GpuState state = GpuState::Free;
  std::string reason;  // why it is quarantined or strained
  std::optional<Bytes> memory;
  Bytes memory_allocated;
  MilliGpu compute_allocated;
  std::vector<std::string> holders;  // as TENANT/NAME, once for each replica or worker
  std::vector<GpuHolderView> uses;   // the same, in detail
  GpuReading reading;                // without figures, unless its node has sent them lately
  std::optional<Time> read_at;       // when its node last did
  bool stale = false;                // that was too long ago
  std::optional<QuarantineView> quarantine;
  std::optional<std::string> driver;
  std::optional<int> numa_node;
  std::vector<GpuLink> links;
  MigMode mig_mode = MigMode::Either;
  std::string mig_mode_stuck;
  std::vector<MigProfile> mig_profiles;
  Checkpoints checkpoints = Checkpoints::Unsupported;  // where a replica that parks on it can resume
  std::string checkpoints_note;
};

Result<> check_gpu_reference(std::string_view text);

// These refuse an unknown field, and every refusal names its field.
Result<std::string> read_quarantine_request(std::string_view body);  // the reason, which may be empty
Result<InjectGpuFault> read_inject_request(std::string_view body);   // with no UUID

}  // namespace stoker::api
