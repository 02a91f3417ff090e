// From the server's order to start or resume a replica, to the order for its keeper.

#include "platform/os/clock.h"
#include "roles/agent/sandbox_setup.h"
#include "roles/agent/sandboxes.h"
#include "roles/agent/shares.h"
#include "roles/agent/worker_identity.h"

namespace stoker {
namespace {

// The server places a lost replica again, and has by then been told where not to.
ExitKind blame(const Error& error, ExitKind otherwise) {
  return error.code == ErrorCode::Unavailable ? ExitKind::Lost : otherwise;
}

}  // namespace

// The sandbox is set up while the GPUs are made ready, unless that could change their devices.
template <typename Start>
void Sandboxes::begin_start(const Start& start, bool rdma) {
  const ReplicaId replica = start.replica;
  if (const Result<RunReplica> possible = gpus_.machine()->order_for(replica, start.allocation, rdma);
      !possible) {
    end_replica(replica, ExitKind::StartFailed, possible.error().message);
    return;
  }
  std::optional<Start> unhoused;
  if (gpus_.changes_mode(start.allocation)) {
    unhoused = start;
  } else {
    house(start);
  }
  gpus_.admit(replica, start.tenant.id, start.allocation, rdma,
              [this, replica, unhoused = std::move(unhoused)](Result<RunReplica> order) {
                if (order && unhoused) {
                  house(*unhoused);
                }
                admitted(replica, std::move(order));
              });
}

void Sandboxes::handle(const StartReplica& start) {
  if (replicas_.try_emplace(start.replica, HeldReplica{.status = {start.replica}}).second) {
    begin_start(start, false);
  }
}

void Sandboxes::handle(const StartWorker& start) {
  if (!replicas_.try_emplace(start.replica, HeldReplica{.status = {start.replica}}).second) {
    return;
  }
  if (const Result<> checked = check_worker(start); !checked) {
    end_replica(start.replica, ExitKind::StartFailed, checked.error().message);
    return;
  }
  begin_start(start, start.spec.scheduling.where.rdma);
}

template <typename Start>
void Sandboxes::open_sandbox(const Purpose& purpose, const Start& start) {
  const auto id = ids_.next<SandboxId>();
  replicas_.at(start.replica).sandbox = id;
  Sandbox& sandbox = add(id, purpose);
  sandbox.has_gpus = !start.allocation.gpus.empty();
  sandbox.root_user = static_cast<uid_t>(first_user_id(start.tenant.number));
  sandbox.has_image = false;
  sandbox.has_had_order = false;
  sandbox.waiting.try_emplace(start.replica);
  const SetUp set_up = [machine = gpus_.machine(), id, start](const FetchBlob& fetch) {
    return set_up_sandbox(*machine, id, start, fetch);
  };
  builds_.ensure(id, Occupant::of(start),
                 std::bind_front(&Sandboxes::image_settled, this, id, set_up, now()));
}

void Sandboxes::house(const StartReplica& start) {
  const std::optional<SandboxId> open = open_sandbox_of(start.revision);
  if (!open) {
    const SandboxKind kind = start.spec.workload.python ? SandboxKind::Python : SandboxKind::Server;
    open_sandbox({kind, start.revision, start.tenant.id, as_owner(start.endpoint)}, start);
    return;
  }
  replicas_.at(start.replica).sandbox = *open;
  Sandbox& sandbox = sandboxes_.at(*open);
  sandbox.last_used = now();
  sandbox.waiting.try_emplace(start.replica);
}

void Sandboxes::house(const StartWorker& start) {
  open_sandbox({SandboxKind::Worker, RevisionId{}, start.tenant.id, as_owner(start.job), start.rank}, start);
}

void Sandboxes::image_settled(SandboxId id, const SetUp& set_up, Time asked, const Result<>& image) {
  if (!image) {
    gone(id, image.error().message);
    return;
  }
  Sandbox& sandbox = sandboxes_.at(id);
  const ReplicaId first = sandbox.waiting.begin()->first;
  sandbox.has_image = true;
  for (auto& [replica, order] : sandbox.waiting) {
    if (order && now() - asked >= 10ms) {
      order->phases.push_back({"build", now() - asked});
    }
  }
  sandbox.link->start([set_up, server = server_, first] {
    return set_up(blob_fetcher(server, first)).context("its sandbox could not be set up");
  });
  send_ready_orders(sandbox);
}

void Sandboxes::admitted(ReplicaId replica, Result<RunReplica> order) {
  if (!order) {
    end({replica, blame(order.error(), ExitKind::StartFailed), order.error().message});
    return;
  }
  if (Sandbox* sandbox = sandbox_of(replica)) {
    sandbox->waiting.at(replica) = *std::move(order);
    send_ready_orders(*sandbox);
  }
}

void Sandboxes::send_ready_orders(Sandbox& sandbox) {
  std::vector<KillReplica> failures;
  for (auto next = sandbox.waiting.begin(); sandbox.has_image && next != sandbox.waiting.end();) {
    auto& [replica, order] = *next;
    if (!order) {
      ++next;
      continue;
    }
    const Result<Environment> variables = shares::open(services_.machine, replicas_.at(replica).sandbox,
                                                       replica, sandbox.root_user, order->allocation);
    if (!variables) {
      failures.push_back({replica, ExitKind::StartFailed,
                          fmt::format("its share could not be capped: {}. Run `stoker doctor` on the node",
                                      variables.error().message)});
      ++next;
      continue;
    }
    order->variables.insert(variables->begin(), variables->end());
    sandbox.link->send(*order);
    sandbox.has_had_order = true;
    next = sandbox.waiting.erase(next);
    if (sandbox.retiring) {
      retire(sandbox);
    }
  }
  for (const KillReplica& failure : failures) {
    end(failure);
  }
}

void Sandboxes::abandon_start(ReplicaId replica, ExitKind kind, std::string message) {
  const SandboxId id = replicas_.at(replica).sandbox;
  Sandbox* sandbox = sandbox_of(replica);
  if (sandbox != nullptr) {
    sandbox->waiting.erase(replica);
  }
  const bool unused = sandbox != nullptr && !sandbox->has_had_order && sandbox->waiting.empty();
  if (sandbox != nullptr && sandbox->has_image && (unused || sandbox->retiring)) {
    retire(*sandbox);
  }
  if (!unused) {
    end_replica(replica, kind, std::move(message));
    return;
  }
  // Its set-up fetches blobs in this replica's name, and may have claimed its gang's network.
  replicas_.at(replica).coming_exit = Exit{kind, std::nullopt, std::move(message)};
  if (!sandbox->has_image) {
    builds_.cancel(id);
    gone(id, "");
  }
  gpus_.leave(replica);
}

void Sandboxes::handle(const ResumeReplica& resume) {
  const Sandbox* sandbox = sandbox_of(resume.replica);
  if (sandbox == nullptr) {
    return;
  }
  HeldReplica& held = replicas_.at(resume.replica);
  if (!held.status.parked() || resume.turn != held.status.turn + 1 || resume.turn == held.resume_turn) {
    return;
  }
  held.resume_turn = resume.turn;
  gpus_.admit(resume.replica, sandbox->tenant, resume.allocation, false,
              std::bind_front(&Sandboxes::wake, this, resume));
}

void Sandboxes::wake(const ResumeReplica& resume, Result<RunReplica> order) {
  Sandbox* sandbox = sandbox_of(resume.replica);
  if (sandbox == nullptr) {
    return;
  }
  if (sandbox->has_old_devices) {
    end({resume.replica, ExitKind::Lost,
         "it could not be resumed, since a GPU's device changed with its MIG mode"});
    return;
  }
  const SandboxId id = replicas_.at(resume.replica).sandbox;
  const Result<> ready =
      order ? shares::move(services_.machine, id, resume.replica, resume.allocation) : Failure(order.error());
  if (ready) {
    sandbox->link->send(WakeReplica{resume.turn, *std::move(order)});
  } else {
    end({resume.replica, blame(ready.error(), ExitKind::ParkFailed),
         fmt::format("it could not be resumed: {}", ready.error().message)});
  }
}

}  // namespace stoker
