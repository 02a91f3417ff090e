#include "cli/up.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "platform/http/listener.h"
#include "platform/os/log.h"
#include "roles/agent/agent.h"
#include "roles/agent/requirements.h"
#include "roles/gateway/gateway.h"
#include "roles/server/server.h"

namespace stoker {
namespace {

// How long calls in flight get to finish, and replicas to exit.
constexpr Duration kDrainOnTerminate = 10min;
constexpr Duration kDrainOnInterrupt = 2s;
constexpr Duration kReplicasStop = 15s;

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// Each waiting call is a descriptor.
void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Result<std::string> gateway_url_of(const UpOptions& options, const http::Listener& listener) {
  std::string url = options.gateway_url.value_or(listener.url);
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    return fail(ErrorCode::InvalidInput, "--gateway-url: {:?} must begin with http:// or https://", url);
  }
  url.erase(url.find_last_not_of('/') + 1);
  return url;
}

std::string describe_gpus(const Node& node) {
  std::vector<std::string> models;
  models.reserve(node.gpus.size());
  for (const Gpu& gpu : node.gpus) {
    models.push_back(gpu.simulated ? gpu.model + " (simulated)" : gpu.model);
  }
  return models.empty() ? "no GPUs" : fmt::format("GPUs: {}", fmt::join(models, ", "));
}

// The three roles, each on a loop and thread of its own, so that neither the database nor a sandbox's set-up
// ever delays a warm call.
class Roles {
 public:
  Result<> open(const AgentOptions& node, http::Listener api, Fd gateway_socket,
                const std::string& gateway_url) {
    agent_ = TRY(Agent::open(agent_loop_, node));
    gateway_ = std::make_unique<Gateway>(gateway_loop_, std::move(gateway_socket), gateway_wiring());
    server_ =
        TRY(Server::open(server_loop_, std::move(api.socket), {node.data_dir, gateway_url}, server_wiring()));
    TRY(agent_->start(api.url, server_->add_node_credential(agent_->node().id)));
    log::info("node {} has {}", node.name, describe_gpus(agent_->node()));
    log::info("the API is at {} and the gateway at {}; the administrator's token is in {}", api.url,
              gateway_url, node.data_dir / "admin.token");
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
    return stop_replicas_ ? agent_->remove_sandboxes() : Result<>();
  }

  ~Roles() {
    if (agent_) {
      log::if_failed(agent_->release_machine());
    }
  }

 private:
  Gateway::Wiring gateway_wiring() {
    return {
        .dial = [this](const RouteTarget& target, auto done) { done(agent_->connect_to(target.replica)); },
        .report =
            [this](Load load) {
              server_loop_.post(
                  [this, load = std::move(load)]() mutable { server_->report(std::move(load)); });
            }};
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
    return {set_tokens, replica_ended, set_route};
  }

  void shut_down(int signal) {
    // sudo and make each pass a Ctrl-C on, so a repeat means nothing. Only Ctrl-C after SIGTERM changes
    // course.
    const bool interrupt = signal == SIGINT;
    if (stop_replicas_ || (std::exchange(stopping_, true) && !interrupt)) {
      return;
    }
    stop_replicas_ = interrupt;
    log::info("{}", interrupt
                        ? "stopping, and stopping every replica"
                        : "stopping once the calls in flight are over; replicas run on for the next start");
    gateway_loop_.post([this, interrupt] {
      gateway_->drain(interrupt ? kDrainOnInterrupt : kDrainOnTerminate,
                      [this] { server_loop_.post([this] { calls_are_over(); }); });
    });
  }

  void calls_are_over() {
    if (stop_replicas_) {
      server_->stop_replicas(kReplicasStop, [this] { server_loop_.stop(); });
    } else {
      server_loop_.stop();
    }
  }

  EventLoop server_loop_;
  EventLoop gateway_loop_;
  EventLoop agent_loop_;
  std::unique_ptr<Agent> agent_;
  std::unique_ptr<Gateway> gateway_;
  std::unique_ptr<Server> server_;
  bool stopping_ = false;
  bool stop_replicas_ = false;
};

}  // namespace

Result<> run_up(const UpOptions& options) {
  TRY(check_requirements());
  umask(022);
  raise_descriptor_limit();
  http::Listener api = TRY(http::listen_on(options.listen).context("--listen"));
  http::Listener gateway = TRY(http::listen_on(options.gateway_listen).context("--gateway-listen"));
  const std::string gateway_url = TRY(gateway_url_of(options, gateway));

  TRY(make_folder(options.data_dir, 0700).context("--data-dir"));
  std::error_code ignored;
  const Path data_dir = std::filesystem::canonical(options.data_dir, ignored);
  const Result<Fd> lock = lock_file(data_dir / "lock");
  if (!lock && lock.error().code == ErrorCode::Conflict) {
    return fail(ErrorCode::Conflict,
                "another Stoker is using {}. Stop it, or give this one its own --data-dir", data_dir);
  }
  if (!lock) {
    return Failure(lock.error());
  }

  Roles roles;
  TRY(roles.open({data_dir, options.name.value_or(host_name()), options.gpus, options.simulate_gpus,
                  options.sandbox_subnet},
                 std::move(api), std::move(gateway.socket), gateway_url));
  return roles.run();
}

}  // namespace stoker
