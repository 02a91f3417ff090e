#include "roles/agent/agent.h"

#include <csignal>

#include "base/text.h"
#include "cli/settings.h"
#include "cli/startup.h"
#include "platform/os/clock.h"
#include "platform/os/log.h"
#include "platform/os/tcp.h"
#include "roles/agent/membership.h"
#include "roles/agent/requirements.h"
#include "roles/agent/server_link.h"

namespace stoker {
namespace {

constexpr std::size_t kMaxServers = 16;

Result<std::vector<std::string>> parse_servers(std::string_view written) {
  std::vector<std::string> urls;
  for (const std::string_view part : split(written, ',')) {
    urls.push_back(TRY(cli::normal_url(part)));
    if (urls.back().starts_with("https")) {
      return fail(ErrorCode::InvalidInput, "this version's agents do not speak TLS; give an http:// address");
    }
  }
  if (urls.empty() || urls.size() > kMaxServers) {
    return fail(ErrorCode::InvalidInput,
                "give 1 to {} addresses of the server's API, as in http://10.0.0.1:7700", kMaxServers);
  }
  return urls;
}

std::string address_towards(const std::vector<std::string>& urls) {
  for (const std::string& url : urls) {
    if (std::optional<std::string> address = local_address_towards(host_of(url))) {
      return *std::move(address);
    }
  }
  return default_local_address();
}

// An agent in a process of its own.
class AgentRole {
 public:
  AgentRole() {
    loop_.on_signals({SIGINT, SIGTERM, SIGHUP}, [this](int signal) { shut_down(signal); });
  }

  ~AgentRole() {
    if (agent_) {
      log::if_failed(agent_->release_machine());
    }
  }

  // Nothing, if a signal came first.
  Result<std::optional<api::Membership>> join(const JoinOptions& options) {
    BackOff back_off;
    Timer pause(loop_);
    while (!shutdown_.begun()) {
      Result<api::Membership> membership = join_cluster(options);
      if (membership || membership.error().code != ErrorCode::Unavailable) {
        return TRY(std::move(membership));
      }
      pause.after(back_off.after_failure(membership.error().message), [this] { loop_.stop(); });
      loop_.run();
    }
    return std::nullopt;
  }

  Result<> run(const AgentOptions& node, const std::vector<std::string>& servers,
               const std::string& credential) {
    agent_ = TRY(Agent::open(loop_, node));
    TRY(agent_->start(servers, credential, Agent::Calls::Relayed));
    log::info("node {} at {} has {}", node.name, node.address, describe_gpus(agent_->node()));
    loop_.run();
    return shutdown_.stops_replicas() ? agent_->take_leave() : Result<>();
  }

 private:
  void shut_down(int signal) {
    const Shutdown::Step step = shutdown_.note(signal, now());
    if (step == Shutdown::Step::None) {
      return;
    }
    if (!agent_ || step == Shutdown::Step::CutShort) {
      loop_.stop();
    } else if (shutdown_.stops_replicas()) {
      const Duration grace = agent_->longest_grace();
      Shutdown::tell_of_wait(grace, "kills them");
      agent_->give_notice(shutdown_.time_for_calls(), [this, grace] {
        agent_->stop_replicas(time_to_exit(grace), [this] { loop_.stop(); });
      });
    } else {
      agent_->withdraw(shutdown_.time_for_calls(), [this] {
        if (!shutdown_.stops_replicas()) {
          loop_.stop();
        }
      });
    }
  }

  EventLoop loop_;
  std::unique_ptr<Agent> agent_;
  Shutdown shutdown_;
};

}  // namespace

Result<> run_agent(const AgentCommandOptions& options) {
  JoinOptions join{.name = options.node.name, .host_name = host_name()};
  join.servers = TRY(parse_servers(options.servers).context("--server"));
  if (options.token && trim(*options.token).empty()) {
    return fail(ErrorCode::InvalidInput, "--token: it is empty; get one with `stoker node join-token`");
  }
  if (options.token) {
    join.token = trim(*options.token);
  }
  AgentOptions node = TRY(node_options(options.node, ""));
  TRY(check_requirements());
  const DataFolder folder = TRY(DataFolder::claim(options.data_dir, DataFolder::User::Agent));
  join.data_dir = folder.path;

  AgentRole role;
  const std::optional<api::Membership> membership = TRY(role.join(join));
  if (!membership) {
    return {};
  }
  node.data_dir = folder.path;
  node.name = membership->name;
  // Only now, since the route may have come up during the wait for the server.
  if (node.address.empty()) {
    node.address = address_towards(join.servers);
  }
  return role.run(node, join.servers, membership->credential);
}

}  // namespace stoker
