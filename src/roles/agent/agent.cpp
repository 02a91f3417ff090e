#include "roles/agent/agent.h"

#include <algorithm>
#include <set>
#include <thread>

#include "platform/http/client.h"
#include "platform/os/clock.h"
#include "platform/os/log.h"
#include "protocol/relay_messages.h"
#include "roles/agent/relay.h"
#include "roles/agent/sandbox_setup.h"
#include "roles/agent/sandboxes.h"

namespace stoker {
namespace {

constexpr int kWorkerThreads = 4;
constexpr Duration kLeaveTimeout = 5s;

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

// On a thread of its own, so that a sandbox's set-up never delays a call.
class RelayThread {
 public:
  explicit RelayThread(Relay::Wiring wiring) : relay_(loop_, std::move(wiring)) {}
  ~RelayThread() { loop_.stop(); }

  void post(std::move_only_function<void(Relay&)> task) {
    loop_.post([this, task = std::move(task)]() mutable { task(relay_); });
  }

 private:
  EventLoop loop_;
  Relay relay_;
  std::jthread thread_{[this] { loop_.run(); }};
};

}  // namespace

struct Agent::State {
  EventLoop& loop;
  Machine machine;
  ReplicaDirectory directory;
  std::optional<Sandboxes> sandboxes;
  std::optional<ServerAccess> access;
  std::optional<ServerLink> server;
  std::optional<RelayThread> relay;
  std::set<ReplicaId> cut_short;  // by `stop_replicas`
  Timer stop_deadline{loop};
  Task when_stopped;
  std::optional<WorkerPool> workers{kWorkerThreads};  // last, so that its threads end first

  void report(const FromAgent& message) {
    server->send(message);
    if (when_stopped && std::holds_alternative<ReplicaStatus>(message)) {
      loop.post([this] { finish_stopping_if_done(); });
    }
  }

  void finish_stopping_if_done() {
    const auto has_ended = [](const ReplicaStatus& status) { return status.exit.has_value(); };
    if (when_stopped && std::ranges::all_of(sandboxes->hello().replicas, has_ended)) {
      stop_deadline.cancel();
      std::exchange(when_stopped, nullptr)();
    }
  }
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

Result<> Agent::start(std::vector<std::string> server_urls, const std::string& credential, Calls calls) {
  State& state = *state_;
  const ServerAccess& access = state.access.emplace(std::move(server_urls), credential);
  if (calls == Calls::Relayed) {
    const auto dial = [access] {
      return http::Client(access.credential()).upgrade(access.url() + "/v1/agent/relay", kRelayProtocol);
    };
    state.relay.emplace(Relay::Wiring{dial, std::bind_front(&ReplicaDirectory::connect, &state.directory)});
  }
  const auto on_change = [&state](bool connected) {
    if (state.relay) {
      state.relay->post([connected](Relay& relay) { relay.set_open(connected); });
    }
    if (state.relay && connected) {
      log::info("connected to {}", state.access->url());
    }
  };
  const auto on_message = [&state](ToAgent& message) {
    std::visit([&](const auto& command) { state.sandboxes->handle(command); }, message);
  };
  state.server.emplace(
      state.loop, *state.workers, access,
      ServerLink::Handlers{[&state] { return state.sandboxes->hello(); }, on_message, on_change});
  state.sandboxes.emplace(KeeperLink::Services{state.loop, *state.workers, state.machine}, access,
                          state.directory, [&state](const FromAgent& message) { state.report(message); });
  return state.sandboxes->adopt([&state] { state.server->dial(); });
}

void Agent::withdraw(Duration deadline, Task done) {
  state_->server->hang_up();
  state_->relay->post([&loop = state_->loop, deadline, done = std::move(done)](Relay& relay) mutable {
    relay.drain(deadline, [&loop, done = std::move(done)]() mutable { loop.post(std::move(done)); });
  });
}

void Agent::stop_replicas(Duration deadline, Task done) {
  State& state = *state_;
  state.when_stopped = std::move(done);
  state.stop_deadline.after(deadline, [&state] { std::exchange(state.when_stopped, nullptr)(); });
  for (const ReplicaStatus& status : state.sandboxes->hello().replicas) {
    if (!status.exit) {
      state.cut_short.insert(status.replica);
      state.sandboxes->handle(StopReplica{status.replica});
    }
  }
  state.finish_stopping_if_done();
}

Result<> Agent::take_leave() const {
  AgentHello last = state_->sandboxes->hello();
  for (ReplicaStatus& status : last.replicas) {
    // However it exited, that was neither its success nor its fault.
    if (!status.exit || state_->cut_short.contains(status.replica)) {
      status.exit = Exit{ExitKind::Lost, {}, fmt::format("node {} was stopped", last.node.name), now()};
    }
  }
  const std::string body = to_json(FromAgent(std::move(last)));
  const ServerAccess& access = *state_->access;
  TRY(http::Client(access.credential())
          .fetch({.method = "POST",
                  .url = access.url() + "/v1/agent/leave",
                  .body = body,
                  .timeout = kLeaveTimeout}));
  return {};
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
