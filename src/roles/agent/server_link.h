#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/blob/source_tree.h"
#include "platform/os/line_stream.h"
#include "protocol/agent_messages.h"

namespace stoker {

// Copies share which of the server's addresses is in use. Safe from any thread.
class ServerAccess {
 public:
  ServerAccess(std::vector<std::string> urls, std::string credential)
      : urls_(std::move(urls)), credential_(std::move(credential)) {}

  const std::string& url() const { return urls_[*turn_ % urls_.size()]; }
  const std::string& credential() const { return credential_; }

  // Tries each address, from the one in use on, and keeps to the first that works. It blocks.
  Result<Fd> find_and_upgrade(std::string_view path, std::string_view protocol) const;

 private:
  std::vector<std::string> urls_;
  std::string credential_;
  std::shared_ptr<std::atomic<std::size_t>> turn_ = std::make_shared<std::atomic<std::size_t>>(0);
};

// Pauses between attempts to reach a server, which grow up to a limit.
class BackOff {
 public:
  // Logs the cause when it is new, and now and then while it lasts.
  Duration after_failure(const std::string& cause);

 private:
  Duration pause_{};
  std::string cause_;
  Time said_;
};

// Fetches blobs on behalf of one of this node's replicas. It blocks.
FetchBlob blob_fetcher(const ServerAccess& server, ReplicaId replica);

// The control stream, which the agent dials, and dials again whenever it breaks.
class ServerLink {
 public:
  struct Handlers {
    std::function<AgentHello()> hello;
    std::function<void(ToAgent&)> on_message;
    std::function<void(bool connected)> on_change;
  };

  ServerLink(EventLoop& loop, WorkerPool& workers, ServerAccess server, Handlers handlers);

  void dial();
  void hang_up();

  // Keeps or dials a connection, but says no further hello, which would bring the node new work. The server
  // takes only logs on a connection that has had none.
  void stay_for_logs();

  bool is_connected() const { return stream_.has_value(); }
  std::map<SandboxId, LogBatch> take_held_logs() { return std::exchange(held_logs_, {}); }

  // Without a connection a status is lost, and the next hello makes up for it. Each sandbox's first batch of
  // lines is held, to go ahead of the exits that it explains; its keeper sends the rest again.
  void send(const FromAgent& message);

 private:
  void connected(Fd socket);
  void dial_later(const std::string& cause);
  void receive(std::string_view line);

  EventLoop& loop_;
  WorkerPool& workers_;
  ServerAccess server_;
  Handlers handlers_;
  std::optional<LineStream> stream_;
  std::map<SandboxId, LogBatch> held_logs_;
  Timer retry_;
  BackOff back_off_;
  bool dialling_ = false;
  bool hung_up_ = false;
  bool says_hello_ = true;
};

}  // namespace stoker
