#include "roles/gateway/relay_pool.h"

#include "platform/os/clock.h"
#include "platform/os/tcp.h"
#include "protocol/relay_messages.h"

namespace stoker {
namespace {

constexpr Duration kSweepInterval = 1s;

}  // namespace

void RelayPool::add(NodeId id, Fd socket) {
  NodeLines& node = nodes_[id];
  if (node.idle.size() >= kMaxIdleRelayConnections) {
    return;
  }
  notice_silent_peer(socket);
  const auto line = node.idle.emplace(node.idle.end());
  line->since = now();
  line->reader.emplace(
      loop_, std::move(socket), kMaxRelayLine,
      [this, &node, line](const std::optional<std::string>& answer) { heard(node, line, answer); });
  match(node);
}

void RelayPool::dial(NodeId id, ReplicaId replica, Dialled done) {
  NodeLines& node = nodes_[id];
  if (node.waiting.size() >= kMaxWaiting) {
    done(fail(ErrorCode::Overloaded, "{} calls already wait for a connection to its node", kMaxWaiting));
    return;
  }
  node.waiting.push_back({replica, std::move(done), now()});
  match(node);
}

// Each binding tells the agent how many calls are left waiting, which is how it knows to dial more.
void RelayPool::match(NodeLines& node) {
  while (!node.waiting.empty() && !node.idle.empty()) {
    const auto line = node.idle.begin();
    if (!send_line(line->reader->socket(),
                   binding_line({node.waiting.front().replica, node.waiting.size() - 1}))) {
      node.idle.erase(line);
      continue;
    }
    line->dial = std::move(node.waiting.front());
    node.waiting.pop_front();
    node.binding.splice(node.binding.end(), node.idle, line);
  }
  if (!node.waiting.empty() || !node.binding.empty() || node.idle.size() > kSpareRelayConnections) {
    sweep_later();
  }
}

void RelayPool::heard(NodeLines& node, Lines::iterator line, const std::optional<std::string>& answer) {
  if (!line->dial) {
    node.idle.erase(line);
    return;
  }
  Dial dial = *std::move(line->dial);
  Fd socket = line->reader->release();
  node.binding.erase(line);
  if (!answer) {
    // The connection broke while it was idle, which says nothing of the replica.
    node.waiting.push_front(std::move(dial));
    match(node);
  } else if (const Result<> connected = parse_answer(*answer); !connected) {
    dial.done(Failure(connected.error()));
  } else {
    allow_slow_reader(socket);
    dial.done(std::move(socket));
  }
}

void RelayPool::remove(NodeId id) {
  const auto removed = nodes_.extract(id);
  if (!removed) {
    return;
  }
  const Failure gone = fail(ErrorCode::Unavailable, "its node has disconnected");
  for (Line& line : removed.mapped().binding) {
    line.dial->done(gone);
  }
  for (Dial& dial : removed.mapped().waiting) {
    dial.done(gone);
  }
}

void RelayPool::sweep_later() {
  if (!sweep_timer_.pending()) {
    sweep_timer_.after(kSweepInterval, [this] { sweep(); });
  }
}

void RelayPool::sweep() {
  const Time too_old = now() - kPatience;
  std::vector<Dialled> late;
  for (auto& [id, node] : nodes_) {
    while (node.idle.size() > kSpareRelayConnections && node.idle.front().since < too_old) {
      node.idle.pop_front();
    }
    while (!node.binding.empty() && node.binding.front().dial->since < too_old) {
      late.push_back(std::move(node.binding.front().dial->done));
      node.binding.pop_front();
    }
    while (!node.waiting.empty() && node.waiting.front().since < too_old) {
      late.push_back(std::move(node.waiting.front().done));
      node.waiting.pop_front();
    }
    match(node);
  }
  for (Dialled& done : late) {
    done(fail(ErrorCode::Timeout, "its node gave no connection in time"));
  }
}

}  // namespace stoker
