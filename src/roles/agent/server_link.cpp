#include "roles/agent/server_link.h"

#include <algorithm>
#include <memory>

#include "platform/http/client.h"
#include "platform/os/log.h"

namespace stoker {
namespace {

constexpr Duration kFirstPause = 100ms;
constexpr Duration kLongestPause = 5s;

}  // namespace

FetchBlob blob_fetcher(const ServerAccess& server, ReplicaId replica) {
  return [client = std::make_shared<http::Client>(server.credential), url = server.url,
          replica](const std::string& digest) {
    return client->fetch({.url = fmt::format("{}/v1/agent/replicas/{}/blobs/{}", url, replica, digest),
                          .max_response = kMaxBlobSize});
  };
}

ServerLink::ServerLink(EventLoop& loop, WorkerPool& workers, ServerAccess server, Handlers handlers)
    : loop_(loop),
      workers_(workers),
      server_(std::move(server)),
      handlers_(std::move(handlers)),
      retry_(loop),
      pause_(kFirstPause) {}

void ServerLink::dial() {
  const auto upgrade = [server = server_] {
    return http::Client(server.credential).upgrade(server.url + "/v1/agent/stream", kAgentProtocol);
  };
  workers_.run(loop_, upgrade, [this](Result<Fd> socket) {
    if (!socket) {
      log::warning("the agent cannot reach its server, and will try again: {}", socket.error().message);
      dial_later();
      return;
    }
    pause_ = kFirstPause;
    stream_.emplace(
        loop_, std::move(*socket),
        LineStream::Handlers{std::bind_front(&ServerLink::receive, this), [this] { dial_later(); }});
    for (auto& [sandbox, batch] : std::exchange(held_logs_, {})) {
      send(std::move(batch));
    }
    send(handlers_.hello());
  });
}

void ServerLink::dial_later() {
  stream_.reset();
  retry_.after(pause_, [this] { dial(); });
  pause_ = std::min(pause_ * 2, kLongestPause);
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
