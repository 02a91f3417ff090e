#include "roles/agent/membership.h"

#include "platform/http/client.h"
#include "platform/os/crypto.h"
#include "protocol/agent_messages.h"
#include "protocol/keeper_messages.h"

namespace stoker {
namespace {

constexpr Duration kAnswerTimeout = 5s;
constexpr Bytes kMaxAnswer = mebibytes(1);

bool is_passing(const Error& error) {
  return error.code == ErrorCode::Unavailable || error.code == ErrorCode::Timeout;
}

// Before any secret is sent there.
Result<> check_server(const std::string& url) {
  const Result<http::Reply> reply = http::Client("").send(
      {.url = url + "/v1/agent/server", .timeout = kAnswerTimeout, .max_response = kMaxAnswer});
  if (!reply && is_passing(reply.error())) {
    return fail(ErrorCode::Unavailable, "{}", reply.error().message);
  }
  // What a proxy says while the server behind it is down.
  if (reply && reply->status >= 502 && reply->status <= 504) {
    return fail(ErrorCode::Unavailable, "{} answers with status {}", url, reply->status);
  }
  const api::Greeting greeting = from_json<api::Greeting>(reply ? reply->body : "").value_or(api::Greeting{});
  if (!greeting.protocol.starts_with("stoker-")) {
    return fail(ErrorCode::InvalidInput,
                "--server: {} is not Stoker's API; give the server's --listen address, whose port is 7700 by "
                "default, and not its gateway's",
                url);
  }
  if (greeting.protocol != kAgentProtocol) {
    return fail(ErrorCode::Conflict,
                "the server at {} is Stoker {} and this is {}; run the same version on both", url,
                greeting.version, STOKER_VERSION);
  }
  return {};
}

// The first that answers. A wrong one among them is refused now, and not on the day that it is needed.
Result<std::string> find_server(const std::vector<std::string>& urls) {
  std::optional<std::string> found;
  std::vector<std::string> causes;
  for (const std::string& url : urls) {
    const Result<> checked = check_server(url);
    if (checked) {
      found = found.value_or(url);
    } else if (is_passing(checked.error())) {
      causes.push_back(checked.error().message);
    } else {
      return Failure(checked.error());
    }
  }
  if (!found) {
    return fail(ErrorCode::Unavailable, "{}", fmt::join(causes, "; "));
  }
  return *found;
}

// The node keeps the id that its folder has, so that the node of a `stoker up` stays the same node as an
// agent.
Result<NodeId> node_id_in(const Path& folder) {
  const Path file = folder / "identity.json";
  if (!path_exists(file)) {
    const NodeIdentity identity{IdSource(random_seed()).next<NodeId>(), random_hex(2)};
    TRY(make_folder(folder, 0700));
    TRY(replace_file(file, to_json(identity), 0600, Sync::Yes));
  }
  return TRY(from_json<NodeIdentity>(TRY(read_file(file))).context(file.native())).node;
}

Result<std::optional<api::Membership>> load_membership(const Path& file) {
  if (!path_exists(file)) {
    return std::nullopt;
  }
  api::Membership saved = from_json<api::Membership>(TRY(read_file(file))).value_or(api::Membership{});
  if (saved.name.empty() || saved.credential.empty()) {
    return fail(ErrorCode::InvalidInput, "{} is damaged; delete it, and start the agent with --token", file);
  }
  return saved;
}

// A server that cannot be reached may well still know it.
Result<bool> is_still_member(const api::Membership& saved, const Result<std::string>& server) {
  if (!server) {
    return is_passing(server.error()) ? Result<bool>(true) : Failure(server.error());
  }
  const Result<std::string> known =
      http::Client(saved.credential)
          .fetch({.url = *server + "/v1/agent/membership", .timeout = kAnswerTimeout});
  return known || known.error().code != ErrorCode::Unauthenticated;
}

Result<api::Membership> trade_token(const JoinOptions& options, const std::string& token,
                                    const std::string& server) {
  const NodeId node = TRY(node_id_in(options.data_dir / "node"));
  const std::string url =
      fmt::format("{}/v1/agent/join?node={}&{}={}", server, node, options.name ? "name" : "host",
                  options.name.value_or(options.host_name));
  const Result<std::string> answer = http::Client(token).fetch(
      {.method = "POST", .url = url, .timeout = kAnswerTimeout, .max_response = kMaxAnswer});
  if (!answer) {
    const Error& error = answer.error();
    return fail(is_passing(error) ? ErrorCode::Unavailable : error.code, "cannot join {}: {}", server,
                error.message);
  }
  return from_json<api::Membership>(*answer).context("the server's answer");
}

}  // namespace

Result<api::Membership> join_cluster(const JoinOptions& options) {
  const Path file = options.data_dir / "node.credential";
  const std::optional<api::Membership> saved = TRY(load_membership(file));
  if (!saved && !options.token) {
    return fail(ErrorCode::InvalidInput,
                "this node has not joined a cluster; give --token a token from `stoker node join-token`");
  }
  const Result<std::string> server = find_server(options.servers);
  if (saved && TRY(is_still_member(*saved, server))) {
    if (options.name && *options.name != saved->name) {
      return fail(ErrorCode::InvalidInput,
                  "--name: {} belongs to the node {}; keep that name, or give a new node its own --data-dir",
                  options.data_dir, saved->name);
    }
    return *saved;
  }
  const std::string url = TRY(server);
  if (!options.token) {
    return fail(ErrorCode::Unauthenticated,
                "{} does not know this node; to join it, give --token a token from `stoker node join-token`",
                url);
  }
  TRY(api::check_node_name(options.name.value_or(options.host_name)).context("--name"));
  api::Membership membership = TRY(trade_token(options, *options.token, url));
  TRY(replace_file(file, to_json(membership), 0600, Sync::Yes));
  return membership;
}

}  // namespace stoker
