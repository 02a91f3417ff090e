#include "roles/agent/sandboxes.h"

#include <algorithm>

#include "platform/os/clock.h"
#include "platform/os/crypto.h"
#include "platform/os/log.h"
#include "roles/agent/shares.h"

namespace stoker {
namespace {

constexpr Duration kAdoptionWarning = 10s;

}  // namespace

Sandboxes::Sandboxes(KeeperLink::Services services, ServerAccess server, ReplicaDirectory& directory,
                     std::function<void(const FromAgent&)> report)
    : services_(services),
      server_(std::move(server)),
      directory_(directory),
      report_(std::move(report)),
      ids_(random_seed()),
      builds_(services, report_),
      gpus_(services.loop, services.machine,
            {report_, std::bind_front(&Sandboxes::end, this), std::bind_front(&Sandboxes::note, this),
             [this] { retire_gpu_sandboxes(); }}),
      adoption_warning_(services.loop),
      memory_review_(services.loop) {}

Sandboxes::Sandbox& Sandboxes::add(SandboxId id, const Purpose& purpose) {
  const auto on_message = [this, id](FromKeeper& message) {
    std::visit([&](const auto& alternative) { heard(id, alternative); }, message);
  };
  KeeperLink::Handlers handlers{on_message, std::bind_front(&Sandboxes::gone, this, id)};
  Sandbox& sandbox = sandboxes_[id];
  sandbox = {purpose};
  sandbox.last_used = now();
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
        add(*id, config ? Purpose{config->kind, config->revision, config->tenant, config->owner, config->rank,
                                  !config->devices.empty(), static_cast<uid_t>(config->first_user_id)}
                        : Purpose{});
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
    gpus_.begin();
    std::exchange(when_adopted_, nullptr)();
  }
}

AgentHello Sandboxes::hello() const {
  AgentHello hello{.node = gpus_.machine()->node, .faults = gpus_.faults()};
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

Sandboxes::Sandbox* Sandboxes::sandbox_of(ReplicaId replica) {
  const auto held = replicas_.find(replica);
  if (held == replicas_.end() || held->second.status.exit) {
    return nullptr;
  }
  const auto sandbox = sandboxes_.find(held->second.sandbox);
  return sandbox == sandboxes_.end() ? nullptr : &sandbox->second;
}

void Sandboxes::handle(const StopReplica& stop) {
  end({stop.replica, ExitKind::Stopped, "it was stopped"});
}

void Sandboxes::end(const KillReplica& order) {
  const auto held = replicas_.find(order.replica);
  if (held == replicas_.end() || held->second.status.exit || held->second.coming_exit) {
    return;
  }
  Sandbox* sandbox = sandbox_of(order.replica);
  if (sandbox == nullptr || sandbox->waiting.contains(order.replica)) {
    abandon_start(order.replica, order.kind, order.message);
  } else if (order.kind == ExitKind::Stopped) {
    sandbox->link->send(StopReplica{order.replica});
  } else {
    sandbox->link->send(order);
  }
}

void Sandboxes::handle(const ParkReplica& park) {
  if (Sandbox* sandbox = sandbox_of(park.replica)) {
    sandbox->link->send(park);
  }
}

// As if from a sandbox of its own, since a keeper numbers the lines of the real one.
void Sandboxes::note(ReplicaId replica, const std::string& text) {
  if (const Sandbox* sandbox = sandbox_of(replica)) {
    const std::string origin =
        sandbox->kind == SandboxKind::Worker ? fmt::format("worker-{}", sandbox->rank) : replica.text();
    report_(LogBatch{sandbox->tenant,
                     sandbox->owner,
                     ids_.next<SandboxId>(),
                     {{1, now(), origin, LogStream::Stoker, text}}});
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
  gpus_.leave(id);
  report_(status);
}

// A keeper with no replica would end at once.
void Sandboxes::retire(Sandbox& sandbox) {
  sandbox.retiring = true;
  if (sandbox.waiting.empty()) {
    sandbox.link->send(DropTemplate{sandbox.revision});
  }
}

// A sandbox's /dev is fixed.
void Sandboxes::retire_gpu_sandboxes() {
  for (auto& [id, sandbox] : sandboxes_) {
    sandbox.has_old_devices = sandbox.has_gpus;
    if (sandbox.has_gpus && !sandbox.retiring) {
      retire(sandbox);
      if (sandbox.template_status) {
        report_(TemplateGone{sandbox.revision});
      }
    }
  }
}

void Sandboxes::forget_revision(RevisionId revision) {
  services_.workers.post(
      [folder = services_.machine.revision_folder(revision)] { log::if_failed(remove_tree(folder)); });
}

void Sandboxes::heard(SandboxId id, const KeptReplica& replica) {
  const ReplicaStatus& status = replica.status;
  Sandbox& sandbox = sandboxes_.at(id);
  HeldReplica& held = replicas_[status.replica];
  held.sandbox = id;
  held.status = status;
  held.last_heard = now();
  if (status.start) {
    Duration took{};
    for (const Phase& phase : status.start->phases) {
      took += phase.duration;
    }
    held.longest_start = std::max(held.longest_start, took);
  }
  if (status.exit || status.parked()) {
    directory_.remove(status.replica);
    sandbox.last_used = now();
  } else if (status.start && sandbox.kind != SandboxKind::Worker) {
    log::if_failed(directory_.add(replica));
  }
  report_(status);
  if (status.exit) {
    gpus_.leave(status.replica);
    shares::close(services_.machine, id, status.replica);
  } else if (!status.parked()) {
    gpus_.observe(replica, sandbox.tenant);
  } else if (held.resume_turn < status.turn) {
    gpus_.leave(status.replica);
  }
  review_memory_soon();
}

void Sandboxes::heard(SandboxId id, const TemplateChanged& changed) {
  Sandbox& sandbox = sandboxes_.at(id);
  sandbox.template_status = changed.status;
  if (!sandbox.retiring) {
    report_(changed);
  }
  review_memory_soon();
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
    if (held.sandbox != id || held.status.exit) {
      continue;
    }
    if (held.coming_exit) {
      end_replica(replica, held.coming_exit->kind, held.coming_exit->message);
    } else {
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
