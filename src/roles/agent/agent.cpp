#include "roles/agent/agent.h"

#include <algorithm>
#include <thread>

#include "platform/http/client.h"
#include "platform/os/clock.h"
#include "platform/os/log.h"
#include "protocol/relay_messages.h"
#include "roles/agent/relay.h"
#include "roles/agent/sandbox_setup.h"
#include "roles/agent/sandboxes.h"
#include "roles/agent/unreported.h"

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

// It blocks.
Result<> post(const ServerAccess& server, std::string_view path, const AgentHello& hello) {
  const std::string body = to_json(FromAgent(hello));
  TRY(http::Client(server.credential())
          .fetch({.method = "POST",
                  .url = server.url() + std::string(path),
                  .body = body,
                  .timeout = kLeaveTimeout}));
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
  Unreported unreported{machine.folder / "unreported.jsonl"};
  bool adopted = false;
  bool leaving = false;
  Timer stop_deadline{loop};
  Task when_stopped;
  std::optional<WorkerPool> workers{kWorkerThreads};  // last, so that its threads end first

  // Neither the replica's success nor its fault.
  Exit cut_short() const {
    return {ExitKind::Lost, {}, fmt::format("node {} was stopped", machine.node.name), now()};
  }

  ReplicaStatus as_told(ReplicaStatus status) const {
    if (leaving && status.exit && status.exit->kind == ExitKind::Stopped) {
      status.exit = cut_short();
    }
    return status;
  }

  AgentHello hello() const {
    AgentHello hello = sandboxes->hello();
    std::map<ReplicaId, ReplicaStatus> without_keeper = unreported.exits();
    for (ReplicaStatus& status : hello.replicas) {
      without_keeper.erase(status.replica);
      status = as_told(std::move(status));
    }
    for (auto& [replica, status] : without_keeper) {
      hello.replicas.push_back(std::move(status));
    }
    return hello;
  }

  void report(const FromAgent& message) {
    const auto* batch = std::get_if<LogBatch>(&message);
    if (const auto* status = std::get_if<ReplicaStatus>(&message)) {
      server->send(as_told(*status));
      if (when_stopped) {
        loop.post([this] { finish_stopping_if_done(); });
      }
    } else if (batch != nullptr && leaving && !server->is_connected()) {
      take_over(*batch);
    } else {
      server->send(message);
    }
  }

  // A keeper reports no worker's exit until its lines are stored, and is about to be removed.
  void take_over(const LogBatch& batch) {
    if (!batch.lines.empty()) {
      unreported.add(batch);
      loop.post([this, stored = LogsStored{batch.sandbox, batch.lines.back().number}] {
        sandboxes->handle(stored);
      });
    }
  }

  void obey(const ToAgent& message) {
    if (const auto* stored = std::get_if<LogsStored>(&message)) {
      unreported.confirm(*stored);
    } else if (const auto* forget = std::get_if<ForgetReplica>(&message)) {
      unreported.confirm(forget->replica);
    }
    std::visit([&](const auto& command) { sandboxes->handle(command); }, message);
    // The server may have sent a start before it had the node's notice.
    if (when_stopped &&
        (std::holds_alternative<StartReplica>(message) || std::holds_alternative<StartWorker>(message))) {
      stop_all();
    }
  }

  void link_changed(bool connected) {
    if (relay) {
      relay->post([open = connected && !leaving](Relay& calls) { calls.set_open(open); });
    }
    if (!connected) {
      return;
    }
    if (relay) {
      log::info("connected to {}", access->url());
    }
    for (const Unreported::Lines& lines : unreported.logs()) {
      server->send(lines.batch);
    }
    if (leaving) {
      send_notice([] {});
    }
  }

  void send_notice(Task done) {
    workers->run(
        loop, [to = *access, held = hello()] { return post(to, "/v1/agent/notice", held); },
        [done = std::move(done)](const Result<>& sent) mutable {
          if (!sent) {
            log::warning("the server does not know yet that this node is stopping: {}", sent.error().message);
          }
          done();
        });
  }

  void drain_calls(Duration deadline, Task done) {
    relay->post([this, deadline, done = std::move(done)](Relay& calls) mutable {
      calls.drain(deadline, [this, done = std::move(done)]() mutable { loop.post(std::move(done)); });
    });
  }

  void stop_all() {
    for (const ReplicaStatus& status : sandboxes->hello().replicas) {
      sandboxes->handle(StopReplica{status.replica});
    }
    finish_stopping_if_done();
  }

  void finish_stopping_if_done() {
    const auto has_ended = [](const ReplicaStatus& status) { return status.exit.has_value(); };
    if (when_stopped && adopted && std::ranges::all_of(sandboxes->hello().replicas, has_ended)) {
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
  state.server.emplace(
      state.loop, *state.workers, access,
      ServerLink::Handlers{std::bind_front(&State::hello, &state), std::bind_front(&State::obey, &state),
                           std::bind_front(&State::link_changed, &state)});
  state.sandboxes.emplace(KeeperLink::Services{state.loop, *state.workers, state.machine}, access,
                          state.directory, [&state](const FromAgent& message) { state.report(message); });
  return state.sandboxes->adopt([&state] {
    state.adopted = true;
    state.server->dial();
    if (state.when_stopped) {
      state.loop.post([&state] { state.stop_all(); });
    }
  });
}

void Agent::withdraw(Duration deadline, Task done) {
  state_->server->hang_up();
  state_->drain_calls(deadline, std::move(done));
}

void Agent::give_notice(Duration deadline, Task done) {
  State& state = *state_;
  state.leaving = true;
  state.server->stay_for_logs();
  for (const auto& [sandbox, batch] : state.server->take_held_logs()) {
    state.take_over(batch);
  }
  if (!state.server->is_connected()) {
    state.drain_calls(deadline, std::move(done));
    return;
  }
  // In this order, so that no call is sent to a relay that has closed.
  state.send_notice(
      [&state, deadline, done = std::move(done)]() mutable { state.drain_calls(deadline, std::move(done)); });
}

Duration Agent::longest_grace() const {
  const Machine& machine = state_->machine;
  Duration longest{};
  for (const std::string& name : list_folder(machine.sandboxes()).value_or(std::vector<std::string>())) {
    const SandboxId id = SandboxId::parse(name).value_or(SandboxId{});
    if (const Result<SandboxConfig> config = machine.sandbox_folder(id).read_config()) {
      longest = std::max(longest, config->grace);
    }
  }
  return longest;
}

void Agent::stop_replicas(Duration deadline, Task done) {
  State& state = *state_;
  state.when_stopped = std::move(done);
  state.stop_deadline.after(deadline, [&state] { std::exchange(state.when_stopped, nullptr)(); });
  state.stop_all();
}

Result<> Agent::take_leave() {
  State& state = *state_;
  AgentHello last = state.hello();
  for (ReplicaStatus& status : last.replicas) {
    status.exit = status.exit.value_or(state.cut_short());
    state.unreported.add(status);
  }
  // First, since the keepers have the only other copy.
  const Result<> saved = state.unreported.save();
  TRY(remove_sandboxes());
  const Result<> told = post(*state.access, "/v1/agent/leave", last);
  if (told) {
    for (const ReplicaStatus& status : last.replicas) {
      state.unreported.confirm(status.replica);
    }
  } else if (!saved) {
    return fail(saved.error().code,
                "the server is away, and how this node's workers ended could not be kept for it: {}. Their "
                "jobs will run again, even those that succeeded; stop that with `stoker job cancel`",
                saved.error().message);
  }
  if (!state.unreported.empty()) {
    log::warning(
        "the server does not have all of this node's last exits and output{}. They are kept: start "
        "this agent again to deliver them",
        told ? "" : fmt::format(" ({})", told.error().message));
  }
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
