#pragma once

#include <gmock/gmock.h>

#include <condition_variable>
#include <map>
#include <mutex>

#include "platform/http/test_peer.h"
#include "platform/os/crypto.h"
#include "roles/gateway/gateway.h"

namespace stoker::gateway::test {

using http::test::Message;
using http::test::Peer;
using testing::HasSubstr;

constexpr ReplicaId kFirst{1};
constexpr ReplicaId kSecond{2};
constexpr std::string_view kOk = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

// The head of a call with a good token. `fields` are whole lines.
inline std::string request(std::string_view line = "GET /team/web", std::string_view fields = "") {
  return fmt::format("{} HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer good\r\n{}\r\n", line, fields);
}

inline std::string post(std::string_view body) {
  return request("POST /team/web", fmt::format("Content-Length: {}\r\n", body.size())) + std::string(body);
}

// A gateway on a thread of its own, with the endpoint /team/web on one replica. The test plays the callers,
// the replicas and the server.
class Rig : public testing::Test {
 protected:
  void SetUp() override {
    http::Listener listener = http::listen_on("127.0.0.1:0").value();
    url = listener.url;
    listeners.emplace(kFirst, http::listen_on("127.0.0.1:0").value());
    listeners.emplace(kSecond, http::listen_on("127.0.0.1:0").value());
    Gateway::Wiring wiring{[this](const RouteTarget& target, auto done) { dial(target, std::move(done)); },
                           [this](Load load) { note(std::move(load)); }};
    thread.run([&] {
      gateway.emplace(thread.loop, std::move(listener.socket), wiring);
      gateway->set_tokens(
          {{sha256("good"), {route.tenant, "team"}}, {sha256("other"), {TenantId{8}, "rival"}}});
    });
    set_targets({{kFirst}});
  }

  void TearDown() override {
    thread.run([&] { gateway.reset(); });
  }

  void update_route() {
    thread.run([&] { gateway->set_route(route); });
  }

  void set_targets(std::vector<RouteTarget> targets) {
    route.targets = std::move(targets);
    update_route();
  }

  Peer call(std::string_view text = request()) const {
    Peer caller(url);
    caller.write(text);
    return caller;
  }

  Peer accept(ReplicaId replica = kFirst) const { return Peer::accept(listeners.at(replica)); }

  // A connection to the replica, on which the head of a call has arrived.
  Peer accept_call(ReplicaId id = kFirst) const {
    Peer replica = accept(id);
    replica.read_head();
    return replica;
  }

  bool was_dialled(ReplicaId replica = kFirst) const {
    return http::test::is_ready(listeners.at(replica).socket.get(), POLLIN, 0);
  }

  Load await_report(const std::function<bool(const Load&)>& wanted) {
    std::unique_lock lock(mutex_);
    if (!reported_.wait_for(lock, http::test::kPatienceMs * 1ms, [&] { return load_ && wanted(*load_); })) {
      throw std::runtime_error("the wanted load was not reported");
    }
    return *load_;
  }

  Load await_load(int queued, int in_flight) {
    return await_report(
        [=](const Load& load) { return load.queued == queued && load.in_flight == in_flight; });
  }

  using Dialled = std::move_only_function<void(Result<Fd>)>;

  http::test::LoopThread thread;
  std::optional<Gateway> gateway;
  std::string url;
  Route route{.endpoint = EndpointId{5}, .tenant = TenantId{7}, .name = "web"};
  std::map<ReplicaId, http::Listener> listeners;
  std::function<void(const RouteTarget&, Dialled)> dial = [this](const RouteTarget& target, Dialled done) {
    done(http::test::connect_to(listeners.at(target.replica).url));
  };

 private:
  void note(Load load) {
    const std::scoped_lock lock(mutex_);
    load_ = std::move(load);
    reported_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable reported_;
  std::optional<Load> load_;
};

}  // namespace stoker::gateway::test
