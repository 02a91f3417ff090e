#include "roles/agent/sandboxes.h"

#include <algorithm>

#include "core/scale/templates.h"
#include "platform/os/clock.h"
#include "platform/os/crypto.h"
#include "platform/os/log.h"
#include "roles/agent/sandbox_setup.h"
#include "roles/agent/worker_identity.h"

namespace stoker {
namespace {

constexpr Duration kAdoptionWarning = 10s;
constexpr Duration kBudgetReview = 1s;
constexpr Bytes kSandboxOverhead = mebibytes(8);  // its keeper, init and kernel objects

}  // namespace

Sandboxes::Sandboxes(KeeperLink::Services services, ServerAccess server, ReplicaDirectory& directory,
                     std::function<void(const FromAgent&)> report)
    : services_(services),
      server_(std::move(server)),
      directory_(directory),
      report_(std::move(report)),
      ids_(random_seed()),
      builds_(services, report_),
      adoption_warning_(services.loop),
      budget_review_(services.loop) {}

Sandboxes::Sandbox& Sandboxes::add(SandboxId id, SandboxKind kind, RevisionId revision) {
  const auto on_message = [this, id](FromKeeper& message) {
    std::visit([&](const auto& alternative) { heard(id, alternative); }, message);
  };
  KeeperLink::Handlers handlers{on_message, std::bind_front(&Sandboxes::gone, this, id)};
  Sandbox& sandbox = sandboxes_[id];
  sandbox = {.kind = kind, .revision = revision, .last_used = now()};
  sandbox.link = std::make_unique<KeeperLink>(services_, id, std::move(handlers));
  return sandbox;
}

Result<> Sandboxes::adopt(Task done) {
  for (const std::string& name : TRY(list_folder(services_.machine.sandboxes()))) {
    const std::optional<SandboxId> id = SandboxId::parse(name);
    if (!id) {
      continue;
    }
    const Result<SandboxConfig> config = services_.machine.sandbox_folder(*id).read_config();
    // One with no config never had a keeper, and is cleared up like one whose keeper has gone.
    Sandbox& sandbox =
        add(*id, config ? config->kind : SandboxKind::Server, config ? config->revision : RevisionId{});
    sandbox.synced = false;
    sandbox.outdated = config && config->machine_fingerprint != services_.machine.fingerprint;
    sandbox.link->reconnect();
  }
  when_adopted_ = std::move(done);
  adoption_warning_.after(kAdoptionWarning, [this] {
    for (const auto& [id, sandbox] : sandboxes_) {
      if (!sandbox.synced) {
        log::warning("the node waits for the keeper of sandbox {}, which does not answer; kill it to go on",
                     id);
      }
    }
  });
  check_adopted();
  return {};
}

void Sandboxes::check_adopted() {
  if (when_adopted_ &&
      std::ranges::all_of(sandboxes_, [](const auto& entry) { return entry.second.synced; })) {
    adoption_warning_.cancel();
    std::exchange(when_adopted_, nullptr)();
  }
}

AgentHello Sandboxes::hello() const {
  AgentHello hello{services_.machine.node};
  for (const auto& [id, held] : replicas_) {
    hello.replicas.push_back(held.status);
  }
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox.template_status && !sandbox.retiring) {
      hello.templates.push_back(*sandbox.template_status);
    }
  }
  for (const std::string& name :
       list_folder(services_.machine.revisions()).value_or(std::vector<std::string>())) {
    if (const std::optional<RevisionId> revision = RevisionId::parse(name)) {
      hello.revisions.push_back(*revision);
    }
  }
  return hello;
}

std::optional<SandboxId> Sandboxes::open_sandbox_of(RevisionId revision) const {
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox.revision == revision && sandbox.kind == SandboxKind::Python && !sandbox.retiring &&
        !sandbox.link->removing()) {
      return id;
    }
  }
  return std::nullopt;
}

bool Sandboxes::has_sandbox_of(RevisionId revision) const {
  return std::ranges::any_of(sandboxes_,
                             [&](const auto& entry) { return entry.second.revision == revision; });
}

template <typename Start>
void Sandboxes::open_sandbox(SandboxKind kind, RevisionId revision, const Start& start, RunReplica order) {
  const auto id = ids_.next<SandboxId>();
  replicas_[start.replica] = {id, {start.replica}};
  add(id, kind, revision).waiting_for_image.emplace(start.replica, std::move(order));
  const SetUp set_up = [&machine = services_.machine, id, start](const FetchBlob& fetch) {
    return set_up_sandbox(machine, id, start, fetch);
  };
  builds_.ensure(id, Occupant::of(start),
                 std::bind_front(&Sandboxes::image_settled, this, id, set_up, now()));
}

void Sandboxes::refuse(ReplicaId replica, const Error& reason) {
  replicas_[replica] = {.status = {replica}};
  end_replica(replica, ExitKind::StartFailed, reason.message);
}

void Sandboxes::handle(const StartReplica& start) {
  if (replicas_.contains(start.replica)) {
    return;
  }
  Result<RunReplica> order = services_.machine.order_for(start.replica, start.allocation, false);
  if (!order) {
    refuse(start.replica, order.error());
    return;
  }
  const std::optional<SandboxId> open = open_sandbox_of(start.revision);
  if (!open) {
    const SandboxKind kind = start.spec.workload.python ? SandboxKind::Python : SandboxKind::Server;
    open_sandbox(kind, start.revision, start, *std::move(order));
    return;
  }
  replicas_[start.replica] = {*open, {start.replica}};
  Sandbox& sandbox = sandboxes_.at(*open);
  sandbox.last_used = now();
  if (sandbox.has_image()) {
    sandbox.link->send(*order);
  } else {
    sandbox.waiting_for_image.emplace(start.replica, *std::move(order));
  }
}

void Sandboxes::handle(const StartWorker& start) {
  if (replicas_.contains(start.replica)) {
    return;
  }
  if (const Result<> checked = check_worker(start); !checked) {
    refuse(start.replica, checked.error());
    return;
  }
  Result<RunReplica> order =
      services_.machine.order_for(start.replica, start.allocation, start.spec.scheduling.where.rdma);
  if (!order) {
    refuse(start.replica, order.error());
    return;
  }
  open_sandbox(SandboxKind::Worker, RevisionId{}, start, *std::move(order));
}

void Sandboxes::image_settled(SandboxId id, const SetUp& set_up, Time asked, const Result<>& image) {
  if (!image) {
    gone(id, image.error().message);
    return;
  }
  Sandbox& sandbox = sandboxes_.at(id);
  const ReplicaId first = sandbox.waiting_for_image.begin()->first;
  for (auto& [replica, order] : std::exchange(sandbox.waiting_for_image, {})) {
    if (now() - asked >= 10ms) {
      order.phases.push_back({"build", now() - asked});
    }
    sandbox.link->send(order);
  }
  sandbox.link->start([set_up, server = server_, first] {
    return set_up(blob_fetcher(server, first)).context("its sandbox could not be set up");
  });
}

void Sandboxes::handle(const StopReplica& stop) {
  const auto held = replicas_.find(stop.replica);
  if (held == replicas_.end() || held->second.status.exit) {
    return;
  }
  const SandboxId id = held->second.sandbox;
  Sandbox& sandbox = sandboxes_.at(id);
  if (sandbox.has_image()) {
    sandbox.link->send(stop);
    return;
  }
  sandbox.waiting_for_image.erase(stop.replica);
  end_replica(stop.replica, ExitKind::Stopped, "it was stopped");
  if (sandbox.waiting_for_image.empty()) {
    builds_.cancel(id);
    gone(id, "");
  }
}

KeeperLink* Sandboxes::keeper_of(ReplicaId replica) {
  const auto held = replicas_.find(replica);
  if (held == replicas_.end() || held->second.status.exit) {
    return nullptr;
  }
  return sandboxes_.at(held->second.sandbox).link.get();
}

void Sandboxes::handle(const ParkReplica& park) {
  if (KeeperLink* keeper = keeper_of(park.replica)) {
    keeper->send(park);
  }
}

void Sandboxes::handle(const ResumeReplica& resume) {
  KeeperLink* keeper = keeper_of(resume.replica);
  if (keeper == nullptr) {
    return;
  }
  if (Result<RunReplica> order = services_.machine.order_for(resume.replica, resume.allocation, false)) {
    keeper->send(WakeReplica{resume.turn, *std::move(order)});
  } else {
    keeper->send(KillReplica{resume.replica, ExitKind::Lost, order.error().message});
  }
}

void Sandboxes::handle(const ForgetReplica& forget) {
  const auto held = replicas_.find(forget.replica);
  if (held == replicas_.end() || !held->second.status.exit) {
    return;
  }
  if (const auto sandbox = sandboxes_.find(held->second.sandbox); sandbox != sandboxes_.end()) {
    sandbox->second.link->send(forget);
  }
  replicas_.erase(held);
}

void Sandboxes::handle(const DropTemplate& drop) {
  for (auto& [id, sandbox] : sandboxes_) {
    if (sandbox.revision == drop.revision) {
      sandbox.forget_revision = sandbox.forget_revision || drop.for_good;
      retire(sandbox);
    }
  }
  if (drop.for_good && !has_sandbox_of(drop.revision)) {
    forget_revision(drop.revision);
  }
}

void Sandboxes::handle(const LogsStored& stored) {
  if (const auto sandbox = sandboxes_.find(stored.sandbox); sandbox != sandboxes_.end()) {
    sandbox->second.link->send(stored);
  } else {
    builds_.logs_stored(stored);
  }
}

void Sandboxes::end_replica(ReplicaId id, ExitKind kind, std::string message) {
  ReplicaStatus& status = replicas_.at(id).status;
  status.exit = Exit{kind, std::nullopt, std::move(message), now()};
  directory_.remove(id);
  report_(status);
}

// A sandbox that waits for its image has no keeper to tell yet, and ends with its last waiting replica.
void Sandboxes::retire(Sandbox& sandbox) {
  if (sandbox.has_image() && !std::exchange(sandbox.retiring, true)) {
    sandbox.link->send(DropTemplate{sandbox.revision});
  }
}

void Sandboxes::forget_revision(RevisionId revision) {
  services_.workers.post(
      [folder = services_.machine.revision_folder(revision)] { log::if_failed(remove_tree(folder)); });
}

void Sandboxes::keep_templates_in_budget() {
  std::vector<scale::HeldTemplate> templates;
  Bytes held;
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox.template_status && !sandbox.retiring) {
      const bool in_use = std::ranges::any_of(replicas_, [&](const auto& entry) {
        return entry.second.sandbox == id && !entry.second.status.exit;
      });
      templates.push_back({sandbox.revision, sandbox.template_status->memory + kSandboxOverhead,
                           sandbox.template_status->time_saved, sandbox.last_used, in_use});
      held += templates.back().memory;
    }
  }
  for (const RevisionId revision :
       scale::templates_to_drop(templates, services_.machine.template_budget(held), now())) {
    log::info("dropping the template of revision {} to free memory", revision);
    handle(DropTemplate{revision});
  }
}

void Sandboxes::heard(SandboxId id, const KeptReplica& replica) {
  const ReplicaStatus& status = replica.status;
  replicas_[status.replica] = {id, status};
  if (status.exit || status.parked()) {
    directory_.remove(status.replica);
    sandboxes_.at(id).last_used = now();
  } else if (status.start && sandboxes_.at(id).kind != SandboxKind::Worker) {
    log::if_failed(directory_.add(replica));
  }
  report_(status);
  review_budget_soon();
}

void Sandboxes::heard(SandboxId id, const TemplateChanged& changed) {
  Sandbox& sandbox = sandboxes_.at(id);
  sandbox.template_status = changed.status;
  if (!sandbox.retiring) {
    report_(changed);
  }
  review_budget_soon();
}

// Later, to keep it off a start's path.
void Sandboxes::review_budget_soon() {
  if (!budget_review_.pending()) {
    budget_review_.after(kBudgetReview, [this] { keep_templates_in_budget(); });
  }
}

void Sandboxes::heard(SandboxId /*id*/, const LogBatch& batch) {
  report_(batch);
}

void Sandboxes::heard(SandboxId id, const KeeperSynced& synced) {
  Sandbox& sandbox = sandboxes_.at(id);
  if (std::exchange(sandbox.synced, true)) {
    return;
  }
  // The last agent may have died before it could give this keeper a replica.
  const bool unused = sandbox.kind != SandboxKind::Python || !sandbox.template_status;
  if (synced.retiring || unused || sandbox.outdated) {
    retire(sandbox);
  }
  check_adopted();
}

void Sandboxes::gone(SandboxId id, const std::string& failure) {
  const Sandbox sandbox = std::move(sandboxes_.extract(id).mapped());
  for (const auto& [replica, held] : replicas_) {
    if (held.sandbox == id && !held.status.exit) {
      const bool failed_to_start = !failure.empty() && !held.status.start;
      end_replica(replica, failed_to_start ? ExitKind::StartFailed : ExitKind::Crashed,
                  failed_to_start ? failure : "its keeper was killed, and took the sandbox with it");
    }
  }
  const std::optional<SandboxId> successor = open_sandbox_of(sandbox.revision);
  if (sandbox.template_status && !(successor && sandboxes_.at(*successor).template_status)) {
    report_(TemplateGone{sandbox.revision});
  }
  if (sandbox.forget_revision && !has_sandbox_of(sandbox.revision)) {
    forget_revision(sandbox.revision);
  }
  check_adopted();
}

}  // namespace stoker
