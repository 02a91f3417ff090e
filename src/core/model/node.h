#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/id.h"
#include "base/units.h"
#include "core/model/gpu.h"

namespace stoker {

constexpr std::string_view kDefaultPool = "default";
constexpr int kMaxGpusPerNode = 64;

// Where a node's driver can restore a replica whose GPU memory it has saved.
enum class Checkpoints : std::uint8_t { Unsupported, SameGpu, SameModel };

struct Node {
  NodeId id;
  std::string name;
  MilliCpu cpu;  // what replicas may reserve
  Bytes memory;
  std::vector<Gpu> gpus;
  std::string pool{kDefaultPool};
  std::map<std::string, std::string> labels;
  std::string address;  // IPv4, at which other nodes reach it
  bool rdma = false;    // it has RDMA devices
  std::string driver;   // NVIDIA's version; empty without one
  Checkpoints checkpoints = Checkpoints::SameModel;
  std::string checkpoints_note;  // why no more than that

  bool operator==(const Node&) const = default;
};

enum class TemplateState : std::uint8_t {
  Preparing,
  Ready,
  Unusable,  // replicas start fresh
};

// What a node keeps of a Python revision in order to fork its replicas.
struct Template {
  RevisionId revision;
  TemplateState state = TemplateState::Preparing;
  bool snapshot = false;  // it holds the user's module and snapshot too
  Bytes memory;           // its own and its spare child's
  std::string note;       // why it is unusable, or holds no snapshot
  bool settled = false;   // the next fork would be as fast as it can be
  Duration time_saved{};  // what it took to prepare

  bool operator==(const Template&) const = default;
};

}  // namespace stoker
