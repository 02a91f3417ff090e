#include "roles/agent/agent.h"

#include "platform/os/log.h"
#include "roles/agent/sandbox_setup.h"
#include "roles/agent/sandboxes.h"

namespace stoker {
namespace {

constexpr int kWorkerThreads = 4;

// Whoever waited for an unfinished build is gone, and will ask again.
Result<> remove_build_drafts(const Machine& machine) {
  for (const std::string& name : TRY(list_folder(machine.sandboxes()))) {
    const SandboxId id = SandboxId::parse(name).value_or(SandboxId{});
    const Result<SandboxConfig> config = machine.sandbox_folder(id).read_config();
    if (config && config->kind == SandboxKind::Task) {
      TRY(machine.remove_sandbox(id));
      TRY(remove_tree(workshop_folder(machine, config->tenant) / name));
    }
  }
  return {};
}

}  // namespace

struct Agent::State {
  EventLoop& loop;
  Machine machine;
  ReplicaDirectory directory;
  std::optional<Sandboxes> sandboxes;
  std::optional<ServerLink> server;
  std::optional<WorkerPool> workers{kWorkerThreads};  // last, so that its threads end first
};

Agent::Agent(std::unique_ptr<State> state) : state_(std::move(state)) {}
Agent::~Agent() = default;

Result<std::unique_ptr<Agent>> Agent::open(EventLoop& loop, const AgentOptions& options) {
  Machine machine = TRY(Machine::prepare(options));
  log::if_failed(remove_build_drafts(machine));
  return std::unique_ptr<Agent>(new Agent(std::make_unique<State>(loop, std::move(machine))));
}

const Node& Agent::node() const {
  return state_->machine.node;
}

Result<> Agent::start(const std::string& server_url, const std::string& credential) {
  State& state = *state_;
  const ServerAccess access{server_url, credential};
  const auto on_message = [&state](ToAgent& message) {
    std::visit([&](const auto& command) { state.sandboxes->handle(command); }, message);
  };
  state.server.emplace(state.loop, *state.workers, access,
                       ServerLink::Handlers{[&state] { return state.sandboxes->hello(); }, on_message});
  state.sandboxes.emplace(KeeperLink::Services{state.loop, *state.workers, state.machine}, access,
                          state.directory,
                          [&state](const FromAgent& message) { state.server->send(message); });
  return state.sandboxes->adopt([&state] { state.server->dial(); });
}

Result<Fd> Agent::connect_to(ReplicaId replica) const {
  return state_->directory.connect(replica);
}

Result<> Agent::remove_sandboxes() {
  state_->workers.reset();
  const Machine& machine = state_->machine;
  TRY(remove_build_drafts(machine));
  for (const std::string& name : TRY(list_folder(machine.sandboxes()))) {
    if (const std::optional<SandboxId> id = SandboxId::parse(name)) {
      TRY(machine.remove_sandbox(*id));
    }
  }
  return {};
}

Result<> Agent::release_machine() {
  state_->workers.reset();
  return state_->machine.release();
}

}  // namespace stoker
