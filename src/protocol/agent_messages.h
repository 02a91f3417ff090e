#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "core/model/command.h"
#include "core/model/log_line.h"
#include "core/model/node.h"
#include "protocol/json.h"

// The control stream that an agent dials to its server: one JSON message a line.
namespace stoker {

constexpr std::string_view kAgentProtocol = "stoker-agent/1";

// Everything that the node has. Only logs may come before it on a connection.
struct AgentHello {
  static constexpr std::string_view kType = "hello";
  Node node;
  std::vector<ReplicaStatus> replicas;
  std::vector<Template> templates;
  std::vector<RevisionId> revisions;  // whose files it keeps
  std::vector<GpuFault> faults;
};

struct TemplateChanged {
  static constexpr std::string_view kType = "template_changed";
  Template status;
};

struct TemplateGone {
  static constexpr std::string_view kType = "template_gone";
  RevisionId revision;
};

// One of its GPUs has changed its MIG mode, or would not.
struct NodeChanged {
  static constexpr std::string_view kType = "node_changed";
  Node node;
};

// Sent again until the server has answered with LogsStored.
struct LogBatch {
  static constexpr std::string_view kType = "log_batch";
  TenantId tenant;
  OwnerId owner;
  SandboxId sandbox;
  std::vector<LogLine> lines;
};

struct LogsStored {
  static constexpr std::string_view kType = "logs_stored";
  SandboxId sandbox;
  std::int64_t up_to = 0;
};

using FromAgent = std::variant<AgentHello, ReplicaStatus, TemplateChanged, TemplateGone, LogBatch,
                               NodeChanged, GpuReadings, GpuFault>;
using ToAgent = std::variant<StartReplica, StartWorker, StopReplica, ParkReplica, ResumeReplica,
                             ForgetReplica, DropTemplate, GpuOrders, InjectGpuFault, LogsStored>;

}  // namespace stoker
