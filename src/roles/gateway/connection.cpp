#include "roles/gateway/connection.h"

#include <algorithm>
#include <cstring>

#include "platform/os/tcp.h"
#include "roles/gateway/answers.h"
#include "roles/gateway/rewrite.h"

namespace stoker::gateway {
namespace {

bool is_idempotent(std::string_view method) {
  return method == "GET" || method == "HEAD" || method == "PUT" || method == "DELETE" || method == "OPTIONS";
}

bool prefers_async(const http::RequestHead& head) {
  return std::ranges::any_of(head.fields, [](const http::Field& field) {
    return field.kind == http::FieldKind::Prefer && http::list_has(field.value, "respond-async");
  });
}

}  // namespace

Connection::Connection(http::Acceptor& acceptor, Fd socket, Directory& directory)
    : Inbound(acceptor, std::move(socket)),
      directory_(directory),
      address_(http::peer_address(stream().descriptor())) {}

Connection::~Connection() {
  end_call();
}

void Connection::begin(const http::RequestHead& head) {
  Result<Destination> destination = destination_of(head);
  if (!destination) {
    respond(http::error_response(destination.error()));
    return;
  }
  if (prefers_async(head)) {
    respond(answers::async_unsupported());
    return;
  }
  write_request_head(head, {destination->prefix, destination->path, address_}, upload_.sent);
  upload_.replayable = true;
  upload_.chunked = head.framing == http::Framing::Chunked;
  upload_.has_body = !body().done();
  upload_.idempotent = is_idempotent(head.method);
  upload_.head_method = head.method == "HEAD";
  upload_.http11 = head.http11;
  upload_.wants_tunnel = wants_tunnel(head);
  replayed_ = false;
  dial_failure_.clear();
  ticket_.emplace(std::move(destination->endpoint), *this);
  stage_ = Stage::Queued;
}

Result<Destination> Connection::destination_of(const http::RequestHead& head) {
  const Caller* caller = TRY(directory_.authenticate(head.find(http::FieldKind::Authorization), credential_));
  return directory_.find(*caller, head.path);
}

// A stage that moves forward runs the next one at once. One that moves back wakes the connection.
void Connection::serve() {
  if (stage_ != Stage::Exchanging && stream().hung_up()) {
    end_call();
    close();
  }
  if (stage_ == Stage::Queued) {
    wait_for_slot();
  }
  if (stage_ == Stage::Dialling) {
    wait_for_dial();
  }
  if (stage_ == Stage::Exchanging) {
    run_exchange();
  }
  if (stage_ == Stage::AwaitingCause) {
    wait_for_cause();
  }
}

void Connection::wait_for_slot() {
  if (const http::Response* rejection = ticket_->rejection()) {
    fail_call(*rejection);
  } else if (ticket_->replica()) {
    connect();
  } else {
    wake_at(ticket_->arrived() + ticket_->route().policy.queue_timeout);
    if (overdue()) {
      fail_call(answers::queue_timeout(ticket_->route(), dial_failure_));
    }
  }
}

void Connection::connect() {
  node_ = ticket_->target() != nullptr ? ticket_->target()->node : NodeId{};
  vanishings_before_ = directory_.vanishings();
  if (Link link = ticket_->take_idle_link()) {
    start_exchange(std::move(link));
    return;
  }
  if (ticket_->target() == nullptr) {
    dial_failed("it is no longer in service");
    return;
  }
  stage_ = Stage::Dialling;
  wake_at(poller().time() + kDialTimeout);
  dial_ = std::make_shared<DialResult>();
  const RouteTarget target = *ticket_->target();  // a copy, since dialling may change the route
  directory_.wiring().dial(target, [this, weak = std::weak_ptr(dial_)](Result<Fd> socket) {
    if (const std::shared_ptr<DialResult> result = weak.lock()) {
      *result = std::move(socket);
      wake();
    }
  });
}

void Connection::wait_for_dial() {
  if (!dial_->has_value() && !overdue()) {
    return;
  }
  DialResult socket = std::move(*std::exchange(dial_, nullptr));
  if (!socket) {
    dial_failed("no connection came in time");
  } else if (!*socket) {
    dial_failed(socket->error().message);
  } else {
    send_without_delay(**socket);
    start_exchange(std::make_unique<http::Stream>(*this, std::move(**socket)));
  }
}

void Connection::dial_failed(std::string_view reason) {
  // This call may be what ended the replica, so it must not go on to the next one.
  if (replayed_) {
    await_cause();
    return;
  }
  dial_failure_ = fmt::format("cannot reach replica {}: {}", ticket_->replica(), reason);
  ticket_->put_back();
  stage_ = Stage::Queued;
  wake();
}

void Connection::start_exchange(Link link) {
  invite_body();
  exchange_.emplace(Exchange::Parts{stream(), body(), upload_, *ticket_}, std::move(link), poller().time());
  stage_ = Stage::Exchanging;
}

void Connection::run_exchange() {
  using enum Exchange::Outcome;
  switch (exchange_->pump(may_keep_open(), poller().time())) {
    case Busy:
      wake();
      [[fallthrough]];
    case Waiting:
      wake_at(exchange_->deadline());
      if (directory_.has_vanished(node_, vanishings_before_)) {
        fail_call(answers::node_vanished(ticket_->route(), ticket_->replica()));
      } else if (overdue()) {
        ticket_->abandoned();
        fail_call(exchange_->awaits_first_byte() ? answers::first_byte_timeout(ticket_->route())
                                                 : answers::idle_timeout(ticket_->route()));
      }
      break;
    case Complete:
      finish(exchange_->caller_stays());
      end_call();
      break;
    case CallerLeft:
      if (!exchange_->responding()) {
        ticket_->abandoned();
      }
      end_call();
      close();
      break;
    case ReplicaLeft:
      replica_left();
      break;
    case BadRequest:
      fail_call(http::error_response(
          {ErrorCode::InvalidInput, "cannot read the request: " + exchange_->problem()}));
      break;
    case BadResponse:
      fail_call(answers::bad_response(ticket_->route(), ticket_->replica(), exchange_->problem()));
      break;
  }
}

void Connection::replica_left() {
  if (exchange_->responding()) {
    fail_call(answers::replica_hung_up(ticket_->route(), ticket_->replica()));
    return;
  }
  const bool may_retry = upload_.replayable && !exchange_->replica_spoke();
  const bool never_arrived = exchange_->never_arrived();
  const bool was_pooled = exchange_->link_was_used();
  const int error = exchange_->link_error();
  exchange_.reset();

  if (may_retry && never_arrived && !was_pooled) {
    dial_failed(error != 0 ? std::strerror(error) : "it closed the connection");
  } else if (may_retry && was_pooled && (never_arrived || (upload_.idempotent && !replayed_))) {
    replayed_ = replayed_ || !never_arrived;
    ticket_->drop_idle_links();  // they have been idle for longer still
    stage_ = Stage::Queued;      // with its slot
    wake();
  } else {
    await_cause();
  }
}

void Connection::await_cause() {
  const Time deadline = poller().time() + kCauseWait;
  ticket_->suspend_replica(deadline);
  directory_.awaiting_cause().insert(this);
  wake_at(deadline);
  stage_ = Stage::AwaitingCause;
}

void Connection::wait_for_cause() {
  if (const std::string* cause = directory_.cause_of(ticket_->replica())) {
    fail_call(answers::replica_ended(ticket_->route(), ticket_->replica(), *cause));
  } else if (overdue()) {
    fail_call(answers::replica_hung_up(ticket_->route(), ticket_->replica()));
  }
}

// Once a response has begun, all that is left is to cut it where the caller can tell.
void Connection::fail_call(const http::Response& response) {
  if (!exchange_ || !exchange_->responding()) {
    respond(response);
  } else if (exchange_->ends_by_closing() || !stream().output.empty()) {
    stream().send();
    stream().reset_on_close();
    close();
  } else {
    finish(false);
  }
  end_call();
}

void Connection::end_call() {
  if (stage_ == Stage::AwaitingCause) {
    directory_.awaiting_cause().erase(this);
  }
  stage_ = Stage::Over;
  // The link goes to the pool before the slot goes to the next call, which will want it.
  exchange_.reset();
  ticket_.reset();
  dial_.reset();
  upload_.sent.clear();
  upload_.sent.shrink();
}

}  // namespace stoker::gateway
