#include "roles/gateway/exchange.h"

#include "roles/gateway/rewrite.h"

namespace stoker::gateway {

Exchange::Exchange(Parts parts, Link link, Time now)
    : parts_(parts), link_(std::move(link)), sent_before_(link_->bytes_sent()), last_byte_(now) {
  link_->output.append(parts_.upload.sent.view());
}

Exchange::~Exchange() {
  if (replica_stays_ && request_sent_ && response_body_.done()) {
    parts_.ticket.keep_link(std::move(link_));
  }
}

Time Exchange::deadline() const {
  const CallPolicy& policy = parts_.ticket.route().policy;
  return awaits_first_byte() ? request_end_ + policy.timeout : last_byte_ + policy.idle_timeout;
}

Exchange::Outcome Exchange::pump(bool caller_may_stay, Time now) {
  http::Stream& caller = parts_.caller;
  moved_ = false;
  if (!tunnel_) {
    if (caller.hung_up()) {
      return Outcome::CallerLeft;
    }
    if (const Result<> pumped = pump_request(); !pumped) {
      problem_ = pumped.error().message;
      return Outcome::BadRequest;
    }
    if (!request_sent_ && parts_.request_body.done() && link_->output.empty()) {
      request_sent_ = true;
      request_end_ = now;
    }
    if (const Result<> pumped = pump_response(caller_may_stay); !pumped) {
      problem_ = pumped.error().message;
      return Outcome::BadResponse;
    }
  }
  const Outcome outcome = tunnel_ ? pump_tunnel() : end_of_response();
  if (moved_) {
    last_byte_ = now;
  }
  if (outcome != Outcome::Waiting) {
    return outcome;
  }
  if (caller.dead() || (caller.hung_up() && !tunnel_)) {
    return Outcome::CallerLeft;
  }
  const bool more_to_upload = (tunnel_ || !parts_.request_body.done()) && caller.readable();
  const bool busy = (more_to_upload && link_->output.empty()) || (link_->readable() && caller.output.empty());
  return busy ? Outcome::Busy : Outcome::Waiting;
}

Result<> Exchange::pump_request() {
  http::Stream& caller = parts_.caller;
  http::BodyDecoder& body = parts_.request_body;
  // At first the output holds the head, which should leave in one packet with the start of the body.
  if (link_->bytes_sent() > sent_before_) {
    moved_ |= link_->send();
  }
  if (!body.done() && link_->output.empty()) {
    moved_ |= caller.receive();
  }
  while (!body.done() && !caller.input.empty()) {
    forward(TRY(body.next(caller.input)));
  }
  moved_ |= link_->send();
  return {};
}

void Exchange::forward(std::string_view piece) {
  Upload& upload = parts_.upload;
  const std::size_t size_before = link_->output.size();
  if (!upload.chunked) {
    link_->output.append(piece);
  } else if (!piece.empty()) {
    http::append_chunk(link_->output, piece);
  } else if (parts_.request_body.done()) {
    link_->output.append(http::kLastChunk);
  }
  upload.replayable = upload.replayable && upload.sent.size() < Upload::kMaxReplayBytes;
  if (upload.replayable) {
    upload.sent.append(link_->output.view().substr(size_before));
  }
}

Result<> Exchange::pump_response(bool caller_may_stay) {
  http::Stream& caller = parts_.caller;
  moved_ |= caller.send();
  if (caller.output.empty() && link_->receive()) {
    moved_ = true;
    replica_spoke_ = true;
  }
  while (!responding_ && !link_->input.empty() && TRY(read_response_head(caller_may_stay))) {
  }
  while (responding_ && !response_body_.done() && !link_->input.empty()) {
    const std::string_view piece = TRY(response_body_.next(link_->input));
    if (!chunking_) {
      caller.output.append(piece);
    } else if (!piece.empty()) {
      http::append_chunk(caller.output, piece);
    }
  }
  return {};
}

// Says whether there was a whole one.
Result<bool> Exchange::read_response_head(bool caller_may_stay) {
  const std::size_t size = TRY(scanner_.scan(link_->input.view()));
  if (size == 0) {
    return false;
  }
  thread_local http::ResponseHead head;  // kept for the memory of its fields
  TRY(http::parse_response(link_->input.view().substr(0, size), parts_.upload.head_method, head));
  link_->input.consume(size);
  if (head.status == 101 && !parts_.upload.wants_tunnel) {
    return fail(ErrorCode::InvalidInput, "it switched protocols without being asked");
  }
  if (head.status >= 200 || head.status == 101) {
    begin_response(head, caller_may_stay);
  } else if (head.status != 100 && parts_.upload.http11) {
    write_response_fields(head, parts_.caller.output);
    parts_.caller.output.append("\r\n");
  }
  return true;
}

void Exchange::begin_response(const http::ResponseHead& head, bool caller_may_stay) {
  const bool http11 = parts_.upload.http11;
  const bool counted = head.framing == http::Framing::Length;
  responding_ = true;
  tunnel_ = head.status == 101;
  response_body_ = http::BodyDecoder(head);
  chunking_ = !counted && http11;
  ends_by_closing_ = tunnel_ || (!counted && !http11);
  // The response may end before the request does, and then the rest of the request is not wanted.
  caller_stays_ = caller_may_stay && !ends_by_closing_ && parts_.request_body.done();
  replica_stays_ = head.keep_alive && !tunnel_;
  parts_.upload.replayable = false;
  parts_.upload.sent.clear();
  parts_.upload.sent.shrink();

  http::Buffer& output = parts_.caller.output;
  write_response_fields(head, output);
  write_start_fields(parts_.ticket.waited(), parts_.ticket.start(), output);
  output.append(chunking_ ? "Transfer-Encoding: chunked\r\n" : "",
                tunnel_ ? "" : http::connection_field(http11, caller_stays_), "\r\n");
  parts_.ticket.answered();
}

Exchange::Outcome Exchange::end_of_response() {
  // A server that closes without reading the request's body resets the connection, however well it answered.
  const bool closed_well = link_->input_ended() && (link_->error() == 0 || parts_.upload.has_body);
  const bool complete =
      responding_ && (response_body_.done() || (response_body_.ends_at_close() && closed_well));
  if (complete && chunking_) {
    parts_.caller.output.append(http::kLastChunk);
  }
  moved_ |= parts_.caller.send();
  if (complete) {
    return Outcome::Complete;
  }
  return link_->input_ended() ? Outcome::ReplicaLeft : Outcome::Waiting;
}

// Either side's end closes the tunnel, once what that side sent has been passed on.
Exchange::Outcome Exchange::pump_tunnel() {
  http::Stream& caller = parts_.caller;
  relay(caller, *link_);
  relay(*link_, caller);
  if (link_->input_ended()) {
    return Outcome::Complete;
  }
  return caller.input_ended() && link_->output.empty() ? Outcome::CallerLeft : Outcome::Waiting;
}

void Exchange::relay(http::Stream& from, http::Stream& to) {
  moved_ |= to.send();
  if (to.output.empty()) {
    moved_ |= from.receive();
  }
  to.output.append(from.input.view());
  from.input.clear();
  moved_ |= to.send();
}

}  // namespace stoker::gateway
