#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "platform/blob/source_tree.h"
#include "platform/os/line_stream.h"
#include "protocol/agent_messages.h"

namespace stoker {

struct ServerAccess {
  std::string url;
  std::string credential;
};

// Fetches blobs on behalf of one of this node's replicas. It blocks.
FetchBlob blob_fetcher(const ServerAccess& server, ReplicaId replica);

// The control stream, which the agent dials, and dials again whenever it breaks.
class ServerLink {
 public:
  struct Handlers {
    std::function<AgentHello()> hello;
    std::function<void(ToAgent&)> on_message;
  };

  ServerLink(EventLoop& loop, WorkerPool& workers, ServerAccess server, Handlers handlers);

  void dial();

  // Without a connection a status is lost, and the next hello makes up for it. Each sandbox's first batch of
  // lines is held, to go ahead of the exits that it explains; its keeper sends the rest again.
  void send(const FromAgent& message);

 private:
  void dial_later();
  void receive(std::string_view line);

  EventLoop& loop_;
  WorkerPool& workers_;
  ServerAccess server_;
  Handlers handlers_;
  std::optional<LineStream> stream_;
  std::map<SandboxId, LogBatch> held_logs_;
  Timer retry_;
  Duration pause_;
};

}  // namespace stoker
