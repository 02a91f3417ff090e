#include "roles/agent/server_link.h"

#include <algorithm>
#include <memory>

#include "platform/http/client.h"
#include "platform/os/clock.h"
#include "platform/os/crypto.h"
#include "platform/os/log.h"
#include "platform/os/tcp.h"

namespace stoker {
namespace {

constexpr Duration kFirstPause = 100ms;
constexpr Duration kLongestPause = 5s;
constexpr Duration kReminderInterval = 1min;

}  // namespace

Result<Fd> ServerAccess::find_and_upgrade(std::string_view path, std::string_view protocol) const {
  std::vector<std::string> causes;
  for (std::size_t tried = 0; tried < urls_.size(); ++tried, ++*turn_) {
    Result<Fd> socket = http::Client(credential_).upgrade(url() + std::string(path), protocol);
    if (socket) {
      return socket;
    }
    causes.push_back(socket.error().message);
  }
  return fail(ErrorCode::Unavailable, "{}", fmt::join(causes, "; "));
}

Duration BackOff::after_failure(const std::string& cause) {
  if (std::exchange(cause_, cause) != cause || now() - said_ > kReminderInterval) {
    said_ = now();
    log::warning("the agent has no server, and will keep trying: {}", cause);
  }
  pause_ = std::clamp(pause_ * 2, kFirstPause, kLongestPause);
  // So that the nodes of a server that restarts do not all come back in the same instant.
  const auto shortening =
      static_cast<std::int64_t>(random_seed() % static_cast<std::uint64_t>(pause_.count() / 2));
  return pause_ - Duration(shortening);
}

FetchBlob blob_fetcher(const ServerAccess& server, ReplicaId replica) {
  return [client = std::make_shared<http::Client>(server.credential()), server,
          replica](const std::string& digest) {
    return client->fetch(
        {.url = fmt::format("{}/v1/agent/replicas/{}/blobs/{}", server.url(), replica, digest),
         .max_response = kMaxBlobSize});
  };
}

ServerLink::ServerLink(EventLoop& loop, WorkerPool& workers, ServerAccess server, Handlers handlers)
    : loop_(loop),
      workers_(workers),
      server_(std::move(server)),
      handlers_(std::move(handlers)),
      retry_(loop) {}

void ServerLink::dial() {
  if (stream_ || std::exchange(dialling_, true)) {
    return;
  }
  const auto upgrade = [server = server_] {
    return server.find_and_upgrade("/v1/agent/stream", kAgentProtocol);
  };
  workers_.run(loop_, upgrade, [this](Result<Fd> socket) {
    dialling_ = false;
    if (hung_up_) {
      return;
    }
    if (socket) {
      connected(std::move(*socket));
    } else {
      dial_later(socket.error().message);
    }
  });
}

void ServerLink::connected(Fd socket) {
  back_off_ = {};
  notice_silent_peer(socket);
  const auto on_closed = [this] {
    const std::string cause =
        fmt::format("{} {}", server_.url(),
                    stream_->peer_fell_silent() ? "has stopped answering" : "closed the connection");
    stream_.reset();
    handlers_.on_change(false);
    dial_later(cause);
  };
  stream_.emplace(loop_, std::move(socket),
                  LineStream::Handlers{std::bind_front(&ServerLink::receive, this), on_closed});
  handlers_.on_change(true);
  for (auto& [sandbox, batch] : take_held_logs()) {
    send(std::move(batch));
  }
  if (says_hello_) {
    send(handlers_.hello());
  }
}

void ServerLink::hang_up() {
  hung_up_ = true;
  retry_.cancel();
  stream_.reset();
}

void ServerLink::stay_for_logs() {
  says_hello_ = false;
  hung_up_ = false;
  dial();
}

void ServerLink::dial_later(const std::string& cause) {
  retry_.after(back_off_.after_failure(cause), [this] { dial(); });
}

void ServerLink::send(const FromAgent& message) {
  if (stream_) {
    stream_->send(to_json(message));
  } else if (const auto* batch = std::get_if<LogBatch>(&message)) {
    held_logs_.try_emplace(batch->sandbox, *batch);
  }
}

void ServerLink::receive(std::string_view line) {
  Result<ToAgent> message = from_json<ToAgent>(line).context("a message from the server");
  log::if_failed(message);
  if (message) {
    handlers_.on_message(*message);
  }
}

}  // namespace stoker
