#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "roles/agent/image_builds.h"
#include "roles/agent/node_gpus.h"
#include "roles/agent/replica_directory.h"
#include "roles/agent/server_link.h"

namespace stoker {

// The node's sandboxes and the replicas and workers in them: it carries out the server's commands through
// their keepers, and reports what they say. It stores nothing, since keepers outlive it and the next agent
// asks them.
class Sandboxes {
 public:
  Sandboxes(KeeperLink::Services services, ServerAccess server, ReplicaDirectory& directory,
            std::function<void(const FromAgent&)> report);

  // Takes over what an earlier agent left, and runs `done` once it has heard from every keeper.
  Result<> adopt(Task done);

  AgentHello hello() const;

  void handle(const StartReplica& start);
  void handle(const StartWorker& start);
  void handle(const StopReplica& stop);
  void handle(const ParkReplica& park);
  void handle(const ResumeReplica& resume);
  void handle(const GpuOrders& orders) { gpus_.handle(orders); }
  void handle(const InjectGpuFault& fault) { gpus_.handle(fault); }
  void handle(const ForgetReplica& forget);
  void handle(const DropTemplate& drop);
  void handle(const LogsStored& stored);

 private:
  // Whose a sandbox is, and what goes in it.
  struct Purpose {
    SandboxKind kind = SandboxKind::Server;
    RevisionId revision;
    TenantId tenant;
    OwnerId owner;
    int rank = 0;  // of a worker
    bool has_gpus = false;
    uid_t root_user = 0;
  };

  struct Sandbox : Purpose {
    std::unique_ptr<KeeperLink> link;
    // Replicas that its keeper has not been told of. Each has its order once its GPUs are ready.
    std::map<ReplicaId, std::optional<RunReplica>> waiting;
    bool has_image = true;
    bool has_had_order = true;
    bool synced = true;
    bool outdated = false;
    bool has_old_devices = false;
    bool retiring = false;  // its keeper is told once no replica waits
    bool forget_revision = false;
    std::optional<Template> template_status;
    Time last_used;
  };

  struct HeldReplica {
    SandboxId sandbox;  // none if it was refused, or while its GPU changes its mode
    ReplicaStatus status;
    std::optional<Exit> coming_exit;  // which is reported once its unused sandbox is gone
    int resume_turn = 0;              // of the latest order to resume
    Duration longest_start{};
    Time last_heard;
  };

  using SetUp = std::function<Result<SandboxConfig>(const FetchBlob&)>;

  // In sandboxes_starts.cpp.
  template <typename Start>
  void begin_start(const Start& start, bool rdma);
  void house(const StartReplica& start);
  void house(const StartWorker& start);
  template <typename Start>
  void open_sandbox(const Purpose& purpose, const Start& start);
  void image_settled(SandboxId id, const SetUp& set_up, Time asked, const Result<>& image);
  void admitted(ReplicaId replica, Result<RunReplica> order);
  void send_ready_orders(Sandbox& sandbox);
  void abandon_start(ReplicaId replica, ExitKind kind, std::string message);
  void wake(const ResumeReplica& resume, Result<RunReplica> order);

  // In sandboxes_memory.cpp.
  void review_memory_soon();
  void keep_memory_in_budget();

  Sandbox& add(SandboxId id, const Purpose& purpose);
  Sandbox* sandbox_of(ReplicaId replica);  // none once it has ended
  std::optional<SandboxId> open_sandbox_of(RevisionId revision) const;
  bool has_sandbox_of(RevisionId revision) const;
  void end(const KillReplica& order);
  void note(ReplicaId replica, const std::string& text);
  void end_replica(ReplicaId id, ExitKind kind, std::string message);
  static void retire(Sandbox& sandbox);
  void retire_gpu_sandboxes();
  void forget_revision(RevisionId revision);
  void check_adopted();

  void heard(SandboxId id, const KeptReplica& replica);
  void heard(SandboxId id, const TemplateChanged& changed);
  void heard(SandboxId id, const LogBatch& batch);
  void heard(SandboxId id, const KeeperSynced& synced);
  void gone(SandboxId id, const std::string& failure);

  KeeperLink::Services services_;
  ServerAccess server_;
  ReplicaDirectory& directory_;
  std::function<void(const FromAgent&)> report_;
  IdSource ids_;
  ImageBuilds builds_;
  NodeGpus gpus_;
  std::map<SandboxId, Sandbox> sandboxes_;
  std::map<ReplicaId, HeldReplica> replicas_;  // until the server has their exits
  Task when_adopted_;
  Timer adoption_warning_;
  Timer memory_review_;
};

}  // namespace stoker
