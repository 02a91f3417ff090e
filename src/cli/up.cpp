#include "cli/up.h"

#include <csignal>
#include <thread>

#include "cli/startup.h"
#include "platform/http/listener.h"
#include "platform/os/clock.h"
#include "platform/os/log.h"
#include "platform/os/tcp.h"
#include "platform/sandbox/subnet.h"
#include "roles/agent/agent.h"
#include "roles/agent/requirements.h"
#include "roles/gateway/gateway.h"
#include "roles/gateway/relay_pool.h"
#include "roles/server/server.h"

namespace stoker {
namespace {

constexpr Duration kStopReview = 1s;
constexpr Duration kLongestStop = 2h;  // longer than any grace

bool is_every_address(std::string_view listen) {
  return listen.starts_with("0.0.0.0:") || listen.starts_with("[::]:");
}

struct Ports {
  http::Listener api;
  http::Listener gateway;  // its URL is the one for clients
};

Result<Ports> open_ports(const ListenFlags& flags) {
  Ports ports;
  ports.api = TRY(http::listen_on(flags.api).context("--listen"));
  ports.gateway = TRY(http::listen_on(flags.gateway).context("--gateway-listen"));
  std::string& url = ports.gateway.url;
  if (flags.gateway_url) {
    url = *flags.gateway_url;
  } else if (is_every_address(flags.gateway)) {
    url = fmt::format("http://{}{}", default_local_address(), url.substr(url.rfind(':')));
  }
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    return fail(ErrorCode::InvalidInput, "--gateway-url: {:?} must begin with http:// or https://", url);
  }
  url.erase(url.find_last_not_of('/') + 1);
  return ports;
}

// A server, its gateway and perhaps an agent, each on a loop and thread of its own, so that neither the
// database nor a sandbox's set-up ever delays a warm call.
class Roles {
 public:
  Result<> open(const Path& data_dir, Ports ports, const std::optional<AgentOptions>& node) {
    if (node) {
      agent_ = TRY(Agent::open(agent_loop_, *node));
    }
    gateway_ = std::make_unique<Gateway>(gateway_loop_, std::move(ports.gateway.socket), gateway_wiring());
    server_ = TRY(Server::open(server_loop_, std::move(ports.api.socket), {data_dir, ports.gateway.url},
                               server_wiring()));
    if (agent_) {
      const Node& own = agent_->node();
      TRY(agent_->start({ports.api.url}, TRY(server_->add_own_node(own.id, own.name)), Agent::Calls::Direct));
      log::info("node {} has {}", own.name, describe_gpus(own));
    }
    log::info("the API is at {} and the gateway at {}; the administrator's token is in {}", ports.api.url,
              ports.gateway.url, data_dir / "admin.token");
    return {};
  }

  Result<> run() {
    server_loop_.on_signals({SIGINT, SIGTERM, SIGHUP}, [this](int signal) { shut_down(signal); });
    std::thread gateway_thread([this] { gateway_loop_.run(); });
    std::thread agent_thread([this] { agent_loop_.run(); });
    server_loop_.run();
    gateway_loop_.stop();
    agent_loop_.stop();
    gateway_thread.join();
    agent_thread.join();
    return agent_ && shutdown_.stops_replicas() ? agent_->remove_sandboxes() : Result<>();
  }

  ~Roles() {
    if (agent_) {
      log::if_failed(agent_->release_machine());
    }
  }

 private:
  Gateway::Wiring gateway_wiring() {
    const NodeId own = agent_ ? agent_->node().id : NodeId{};
    const auto dial = [this, own](const RouteTarget& target, RelayPool::Dialled done) {
      if (target.node == own) {
        done(agent_->connect_to(target.replica));
      } else {
        relays_.dial(target.node, target.replica, std::move(done));
      }
    };
    const auto report = [this](Load load) {
      server_loop_.post([this, load = std::move(load)]() mutable { server_->report(std::move(load)); });
    };
    return {dial, report};
  }

  Server::Wiring server_wiring() {
    const auto set_tokens = [this](std::unordered_map<std::string, Caller> callers) {
      gateway_loop_.post(
          [this, callers = std::move(callers)]() mutable { gateway_->set_tokens(std::move(callers)); });
    };
    const auto replica_ended = [this](ReplicaId replica, const std::string& cause) {
      gateway_loop_.post([this, replica, cause] { gateway_->replica_ended(replica, cause); });
    };
    const auto set_route = [this](EndpointId endpoint, std::optional<Route> route) {
      gateway_loop_.post([this, endpoint, route = std::move(route)]() mutable {
        route ? gateway_->set_route(std::move(*route)) : gateway_->remove_route(endpoint);
      });
    };
    const auto add_relay_connection = [this](NodeId node, Fd socket) {
      gateway_loop_.post(
          [this, node, socket = std::move(socket)]() mutable { relays_.add(node, std::move(socket)); });
    };
    const auto node_left = [this](NodeId node, bool vanished) {
      gateway_loop_.post([this, node, vanished] {
        relays_.remove(node);
        if (vanished) {
          gateway_->node_vanished(node);
        }
      });
    };
    return {set_tokens, replica_ended, set_route, add_relay_connection, node_left};
  }

  void shut_down(int signal) {
    const Shutdown::Step step = shutdown_.note(signal, now());
    if (step == Shutdown::Step::CutShort) {
      server_loop_.stop();
    } else if (step == Shutdown::Step::Drain) {
      gateway_loop_.post([this, deadline = shutdown_.time_for_calls()] {
        gateway_->drain(deadline, [this] { server_loop_.post([this] { calls_are_over(); }); });
      });
    }
  }

  void calls_are_over() {
    if (!shutdown_.stops_replicas()) {
      server_loop_.stop();
      return;
    }
    Shutdown::tell_of_wait(server_->longest_grace(),
                           agent_ ? "kills those on this machine" : "leaves them to their nodes");
    server_->stop_replicas(kLongestStop, [this] { server_loop_.stop(); });
    review_stop(now());
  }

  // A node that is not connected reports no exit, so the wait follows the grace of what can still be heard.
  void review_stop(Time began) {
    if (now() - began >= time_to_exit(server_->longest_grace())) {
      log::warning("some replicas have not been reported gone; their nodes will say at the next start");
      server_loop_.stop();
      return;
    }
    stop_review_.after(kStopReview, [this, began] { review_stop(began); });
  }

  EventLoop server_loop_;
  EventLoop gateway_loop_;
  EventLoop agent_loop_;
  std::unique_ptr<Agent> agent_;
  RelayPool relays_{gateway_loop_};
  std::unique_ptr<Gateway> gateway_;
  std::unique_ptr<Server> server_;
  Shutdown shutdown_;
  Timer stop_review_{server_loop_};
};

}  // namespace

Result<> run_up(const UpOptions& options) {
  TRY(check_requirements());
  Ports ports = TRY(open_ports(options.listen));
  const std::string host = host_of(ports.api.url);
  const bool is_own_address = parse_ipv4(host) && !is_every_address(options.listen.api);
  AgentOptions node = TRY(node_options(options.node, is_own_address ? host : default_local_address()));
  const DataFolder folder = TRY(DataFolder::claim(options.data_dir, DataFolder::User::Both));
  node.data_dir = folder.path;
  Roles roles;
  TRY(roles.open(folder.path, std::move(ports), node));
  return roles.run();
}

Result<> run_server(const ServerOptions& options) {
  Ports ports = TRY(open_ports(options.listen));
  const DataFolder folder = TRY(DataFolder::claim(options.data_dir, DataFolder::User::Server));
  Roles roles;
  TRY(roles.open(folder.path, std::move(ports), std::nullopt));
  return roles.run();
}

}  // namespace stoker
