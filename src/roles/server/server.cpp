#include "roles/server/server.h"

#include <algorithm>

#include "core/control/replicas.h"
#include "core/control/tenants.h"
#include "core/model/source.h"
#include "platform/os/crypto.h"
#include "platform/os/log.h"
#include "platform/store/account_store.h"
#include "platform/store/control_store.h"
#include "platform/store/log_store.h"
#include "platform/store/migrations.h"
#include "roles/server/api.h"
#include "roles/server/log_writers.h"

namespace stoker {
namespace {

constexpr int kWorkerThreads = 2;

}  // namespace

struct Server::State {
  State(EventLoop& loop, const Options& options, Wiring given, Database opened)
      : wiring(std::move(given)),
        database(std::move(opened)),
        blobs(options.data_dir / "blobs"),
        accounts(database, wiring.set_tokens),
        control(loop, database, [this](const control::Effects& effects) { carry_out(effects); }),
        agents(loop, control,
               {std::bind_front(&State::store_logs, this), wiring.add_relay_connection, wiring.node_left}),
        waiters(loop),
        stop_deadline(loop),
        services{loop, workers, database, blobs, accounts, control, agents, waiters, options.gateway_url} {}

  // What a waiting call needs goes first.
  void carry_out(const control::Effects& effects) {
    for (const auto& [node, command] : effects.commands) {
      agents.send(node, std::visit([](const auto& message) { return ToAgent(message); }, command));
    }
    for (const auto& [replica, cause] : effects.exit_causes) {
      wiring.replica_ended(replica, cause);
    }
    for (const auto& [endpoint, route] : effects.routes) {
      wiring.set_route(endpoint, route);
    }
    for (const control::Effects::Note& note : effects.notes) {
      const LogLine line{.time = now(), .origin = "stoker", .stream = LogStream::Stoker, .text = note.text};
      log::if_failed(store::append_log(database, note.tenant, note.owner, SandboxId{}, {&line, 1}));
    }
    for (const OwnerId owner : effects.changed) {
      waiters.changed(owner);
    }
    if (when_stopped && control.state().nothing_runs()) {
      stop_deadline.after(Duration::zero(), std::exchange(when_stopped, nullptr));
    }
  }

  Result<> store_logs(NodeId node, const LogBatch& batch) {
    if (!TRY(log_writers.may_write(node, batch.tenant, batch.owner))) {
      return {};  // as after its owner was deleted
    }
    TRY(store::append_log(database, batch.tenant, batch.owner, batch.sandbox, batch.lines));
    waiters.changed(batch.owner);
    return {};
  }

  Wiring wiring;
  Database database;
  BlobFolder blobs;
  Accounts accounts;
  LogWriters log_writers{database};
  ControlPlane control;
  AgentLinks agents;
  Waiters waiters;
  Timer stop_deadline;
  Task when_stopped;
  WorkerPool workers{kWorkerThreads};
  api::Services services;
  std::optional<http::Server> http;
};

Server::Server(std::unique_ptr<State> state) : state_(std::move(state)) {}
Server::~Server() = default;

Result<std::unique_ptr<Server>> Server::open(EventLoop& loop, Fd listener, const Options& options,
                                             Wiring wiring) {
  Database database = TRY(Database::open(options.data_dir / "stoker.db"));
  TRY(migrate(database, migrations()));
  auto state = std::make_unique<State>(loop, options, std::move(wiring), std::move(database));
  TRY(state->accounts.open(options.data_dir / "admin.token"));
  const StoredState stored = TRY(store::load_state(state->database));
  const SchedulerSettings settings = TRY(store::load_settings(state->database));
  state->control.observe([&](control::Step step) {
    step.state = control::restore(stored, random_seed());
    control::set_settings(step, settings);
  });
  state->http.emplace(loop, std::move(listener), kMaxBlobSize, api::handlers(state->services));
  return std::unique_ptr<Server>(new Server(std::move(state)));
}

Result<std::string> Server::add_own_node(NodeId node, const std::string& name) {
  return state_->accounts.add_own_node(node, name);
}

void Server::report(Load load) {
  state_->control.observe([&](control::Step step) { control::load_reported(step, std::move(load)); });
}

Duration Server::longest_grace() const {
  const control::State& state = state_->control.state();
  Duration longest{};
  for (const auto& [id, place] : state.workers) {
    const control::JobControl& control = state.jobs.at(place.job);
    if (state.connected(control.run.value().workers.at(static_cast<std::size_t>(place.rank)).node)) {
      longest = std::max(longest, control.job.spec->grace);
    }
  }
  return longest;
}

void Server::stop_replicas(Duration deadline, Task done) {
  state_->when_stopped = std::move(done);
  state_->stop_deadline.after(deadline, [this] { std::exchange(state_->when_stopped, nullptr)(); });
  state_->control.observe(control::stop_everything);
}

}  // namespace stoker
