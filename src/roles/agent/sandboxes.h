#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "roles/agent/image_builds.h"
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
  void handle(const GpuOrders& /*orders*/) {}
  void handle(const InjectGpuFault& /*fault*/) {}
  void handle(const ForgetReplica& forget);
  void handle(const DropTemplate& drop);
  void handle(const LogsStored& stored);

 private:
  struct Sandbox {
    SandboxKind kind = SandboxKind::Server;
    RevisionId revision;
    std::unique_ptr<KeeperLink> link;
    std::map<ReplicaId, RunReplica> waiting_for_image;
    bool synced = true;
    bool outdated = false;
    bool retiring = false;
    bool forget_revision = false;
    std::optional<Template> template_status;
    Time last_used;

    bool has_image() const { return waiting_for_image.empty(); }
  };

  struct HeldReplica {
    SandboxId sandbox;
    ReplicaStatus status;
  };

  using SetUp = std::function<Result<SandboxConfig>(const FetchBlob&)>;

  template <typename Start>
  void open_sandbox(SandboxKind kind, RevisionId revision, const Start& start, RunReplica order);
  KeeperLink* keeper_of(ReplicaId replica);  // none once it has ended
  void refuse(ReplicaId replica, const Error& reason);
  Sandbox& add(SandboxId id, SandboxKind kind, RevisionId revision);
  std::optional<SandboxId> open_sandbox_of(RevisionId revision) const;
  bool has_sandbox_of(RevisionId revision) const;
  void image_settled(SandboxId id, const SetUp& set_up, Time asked, const Result<>& image);
  void end_replica(ReplicaId id, ExitKind kind, std::string message);
  static void retire(Sandbox& sandbox);
  void forget_revision(RevisionId revision);
  void review_budget_soon();
  void keep_templates_in_budget();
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
  std::map<SandboxId, Sandbox> sandboxes_;
  std::map<ReplicaId, HeldReplica> replicas_;  // until the server has their exits
  Task when_adopted_;
  Timer adoption_warning_;
  Timer budget_review_;
};

}  // namespace stoker
