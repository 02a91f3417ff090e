#include "roles/agent/relay.h"

#include <algorithm>

#include "platform/os/log.h"
#include "platform/os/tcp.h"
#include "protocol/relay_messages.h"

namespace stoker {
namespace {

constexpr Duration kFirstPause = 50ms;
constexpr Duration kLongestPause = 2s;

}  // namespace

void Relay::set_open(bool open) {
  open_ = open;
  idle_.clear();
  asked_for_ = 0;
  pause_ = {};
  retry_.cancel();
  top_up();
}

void Relay::top_up() {
  const std::size_t wanted = std::min(kSpareRelayConnections + asked_for_, kMaxIdleRelayConnections);
  while (open_ && !retry_.pending() && idle_.size() + dialling_ < wanted &&
         std::cmp_less(dialling_, kDiallers)) {
    ++dialling_;
    diallers_.run(loop_, wiring_.dial_gateway, [this](Result<Fd> socket) { dialled(std::move(socket)); });
  }
}

void Relay::top_up_later() {
  if (!retry_.pending()) {
    pause_ = std::clamp(pause_ * 2, kFirstPause, kLongestPause);
    retry_.after(pause_, [this] { top_up(); });
  }
}

void Relay::dialled(Result<Fd> socket) {
  --dialling_;
  if (!open_) {
    return;
  }
  if (!socket) {
    if (pause_ == Duration::zero()) {
      log::warning("cannot open a connection for calls, and will try again: {}", socket.error().message);
    }
    top_up_later();
    return;
  }
  pause_ = {};
  notice_silent_peer(*socket);
  const auto idle = idle_.emplace(idle_.end());
  idle->emplace(loop_, std::move(*socket), kMaxRelayLine,
                [this, idle](const std::optional<std::string>& line) { bind(idle, line); });
  top_up();
}

void Relay::bind(Idle::iterator idle, const std::optional<std::string>& line) {
  Fd gateway = (*idle)->release();
  idle_.erase(idle);
  const std::optional<RelayBinding> binding = line ? parse_binding(*line) : std::nullopt;
  asked_for_ = binding ? binding->waiting : 0;
  if (!binding) {
    // The gateway closes those that it has no use for, and one that closed them all must not cause a spin.
    if (idle_.size() < kSpareRelayConnections) {
      top_up_later();
    }
    return;
  }
  const auto call = calls_.emplace(calls_.end(), loop_, std::move(gateway));
  if (Result<Fd> replica = wiring_.connect_to_replica(binding->replica)) {
    call->replica = std::move(*replica);
    call->connecting.emplace(loop_, call->replica.get());
    call->connecting->when_writable([this, call] { answer(call, check_connected(call->replica)); });
    call->connect_timer.after(kConnectTimeout, [this, call] {
      answer(call, fail(ErrorCode::Timeout, "it accepts no connection"));
    });
  } else {
    answer(call, Failure(replica.error()));
  }
  top_up();
}

void Relay::answer(Calls::iterator call, const Result<>& connected) {
  call->connecting.reset();
  call->connect_timer.cancel();
  if (!send_line(call->gateway, answer_line(connected)) || !connected) {
    end(call);
    return;
  }
  allow_slow_reader(call->gateway);
  call->splice.emplace(loop_, std::move(call->gateway), std::move(call->replica), Splice::Ending::Client,
                       [this, call] { end(call); });
}

void Relay::end(Calls::iterator call) {
  calls_.erase(call);
  if (calls_.empty()) {
    finish_drain();
  }
}

void Relay::drain(Duration deadline, Task done) {
  set_open(false);
  drained_ = std::move(done);
  drain_deadline_.after(calls_.empty() ? Duration::zero() : deadline, [this] {
    calls_.clear();
    finish_drain();
  });
}

void Relay::finish_drain() {
  if (drained_) {
    drain_deadline_.cancel();
    std::exchange(drained_, nullptr)();
  }
}

}  // namespace stoker
