#include "roles/gateway/gateway.h"

#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "roles/gateway/connection.h"

namespace stoker {
namespace {

constexpr rlim_t kMaxCallers = 100'000;

// A quarter of the process's descriptors are left for connections to replicas, and for its other roles.
http::ClientLimits caller_limits() {
  rlimit files{};
  CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
  return {.max_connections = std::min(files.rlim_cur / 4 * 3, kMaxCallers)};
}

}  // namespace

struct Gateway::State {
  State(EventLoop& event_loop, Fd listener, Wiring wiring)
      : loop(event_loop),
        poller(loop),
        directory(poller, std::move(wiring)),
        acceptor(poller, std::move(listener), caller_limits(),
                 [this](http::Acceptor& owner, Fd socket) {
                   return std::make_unique<gateway::Connection>(owner, std::move(socket), directory);
                 }),
        drain_deadline(loop) {}

  // Posted, so that a task may destroy the gateway.
  void finish_drain() {
    drain_deadline.cancel();
    for (Task& task : std::exchange(after_drain, {})) {
      loop.post(std::move(task));
    }
  }

  EventLoop& loop;
  http::Poller poller;
  gateway::Directory directory;
  http::Acceptor acceptor;
  Timer drain_deadline;
  std::vector<Task> after_drain;
};

Gateway::Gateway(EventLoop& loop, Fd listener, Wiring wiring)
    : state_(std::make_unique<State>(loop, std::move(listener), std::move(wiring))) {}

Gateway::~Gateway() = default;

void Gateway::set_tokens(std::unordered_map<std::string, Caller> callers) {
  state_->directory.set_tokens(std::move(callers));
}

void Gateway::set_route(Route route) {
  state_->directory.set_route(std::move(route));
}

void Gateway::remove_route(EndpointId endpoint) {
  state_->directory.remove_route(endpoint);
}

void Gateway::replica_ended(ReplicaId replica, std::string cause) {
  state_->directory.replica_ended(replica, std::move(cause));
}

void Gateway::node_vanished(NodeId node) {
  state_->directory.node_vanished(node);
  state_->acceptor.wake_all();
}

void Gateway::drain(Duration deadline, Task done) {
  State* state = state_.get();
  state->after_drain.push_back(std::move(done));
  state->drain_deadline.after(deadline, [state] { state->acceptor.close_all(); });
  state->acceptor.drain([state] { state->finish_drain(); });
}

}  // namespace stoker
