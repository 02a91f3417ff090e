#include "platform/http/inbound.h"

#include <algorithm>

#include "base/unit_text.h"

namespace stoker::http {
namespace {

// Small, because what follows the head stays in memory for as long as a call waits.
constexpr std::size_t kHeadRead = 4096;
constexpr Duration kLingerSilence = 2s;
constexpr Duration kMaxLinger = 30s;

}  // namespace

Inbound::Inbound(Acceptor& acceptor, Fd socket)
    : Actor(acceptor.poller()), acceptor_(acceptor), stream_(*this, std::move(socket)) {
  wake_at(poller().time() + limits().head_timeout);
}

void Inbound::advance() {
  if (phase_ == Phase::Idle || phase_ == Phase::Reading) {
    read_head();
  }
  if (phase_ == Phase::Serving) {
    serve();
  }
  if (phase_ == Phase::Sending) {
    send_rest();
  }
  if (phase_ == Phase::Lingering) {
    linger();
  }
  if (phase_ == Phase::Closed) {
    acceptor_.remove(*this);
  }
}

void Inbound::read_head() {
  if (acceptor_.draining_) {
    phase_ = Phase::Closed;
    return;
  }
  Buffer& input = stream_.input;
  do {
    // Some clients end a body with a spare line (RFC 9112, 2.2).
    if (phase_ == Phase::Idle) {
      input.consume(std::min(input.view().find_first_not_of("\r\n"), std::min<std::size_t>(input.size(), 4)));
    }
    const Result<std::size_t> size = scanner_.scan(input.view());
    if (!size) {
      refuse(size.error());
      return;
    }
    if (*size > 0) {
      RequestHead& head = acceptor_.head_;
      if (const Result<> parsed = parse_request(input.view().substr(0, *size), head); !parsed) {
        refuse(parsed.error());
        return;
      }
      input.consume(*size);
      body_ = BodyDecoder(head);
      http11_ = head.http11;
      keep_alive_ = head.keep_alive;
      head_request_ = head.method == "HEAD";
      expects_continue_ = head.expects_continue;
      phase_ = Phase::Serving;
      clear_deadline();
      begin(head);
      return;
    }
  } while (stream_.receive(kHeadRead));

  if (stream_.input_ended() || (overdue() && phase_ == Phase::Idle && input.empty())) {
    phase_ = Phase::Closed;
  } else if (phase_ == Phase::Idle && !input.empty()) {
    phase_ = Phase::Reading;
    wake_at(poller().time() + limits().head_timeout);
  } else if (overdue()) {
    refuse({ErrorCode::Timeout,
            fmt::format("its header did not arrive within {}", to_text(limits().head_timeout))});
  }
}

void Inbound::refuse(const Error& error) {
  keep_alive_ = false;
  head_request_ = false;
  Response response = error_response({error.code, "cannot read the request: " + error.message});
  if (error.code == ErrorCode::TooLarge) {
    response.status = 431;
  } else if (error.code == ErrorCode::Timeout) {
    response.status = 408;
  }
  respond(response);
}

void Inbound::invite_body() {
  if (std::exchange(expects_continue_, false) && !body_.done()) {
    stream_.output.append("HTTP/1.1 100 Continue\r\n\r\n");
  }
}

// Whether what has arrived holds the rest of the body.
bool Inbound::skip_body() {
  while (!body_.done() && !stream_.input.empty()) {
    if (!body_.next(stream_.input)) {
      return false;
    }
  }
  return body_.done();
}

void Inbound::respond(const Response& response) {
  const bool keep_open = may_keep_open() && skip_body();
  const bool has_body = response.status != 204 && response.status != 304;
  Buffer& output = stream_.output;
  output.append(fmt::format("HTTP/1.1 {} {}\r\n", response.status, reason_phrase(response.status)));
  if (has_body) {
    output.append(fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n", response.content_type,
                              response.body.size()));
  }
  for (const auto& [name, value] : response.headers) {
    output.append(name, ": ", value, "\r\n");
  }
  output.append(connection_field(http11_, keep_open), "\r\n");
  if (has_body && !head_request_) {
    output.append(response.body);
  }
  stream_.send();
  finish(keep_open);
  wake();
}

void Inbound::finish(bool keep_open) {
  keep_alive_ = keep_open && body_.done();
  phase_ = Phase::Sending;
  wake_at(poller().time() + limits().stall_timeout);
}

void Inbound::close() {
  phase_ = Phase::Closed;
  wake();
}

void Inbound::send_rest() {
  const Time time = poller().time();
  if (stream_.send()) {
    wake_at(time + limits().stall_timeout);
  }
  if (stream_.output_failed() || overdue()) {
    stream_.reset_on_close();
    phase_ = Phase::Closed;
    return;
  }
  if (!stream_.output.empty()) {
    // A client may not read before it has sent all of a body that nobody wants.
    if (!body_.done()) {
      discard_input();
    }
    return;
  }
  stream_.input.shrink();
  stream_.output.shrink();
  const bool more_came = !stream_.input.empty() || stream_.readable();
  if (may_keep_open()) {
    phase_ = Phase::Idle;
    wake_at(time + limits().idle_timeout);
    if (more_came || stream_.input_ended()) {
      wake();
    }
  } else if (more_came || !body_.done()) {
    // Closing over unread bytes resets the connection, and the client may then lose the response.
    stream_.end_output();
    phase_ = Phase::Lingering;
    linger_end_ = time + kMaxLinger;
    wake_at(time + kLingerSilence);
  } else {
    phase_ = Phase::Closed;
  }
}

bool Inbound::discard_input() {
  const bool received = stream_.receive();
  stream_.input.clear();
  stream_.input.shrink();
  if (stream_.readable()) {
    wake();
  }
  return received;
}

void Inbound::linger() {
  if (discard_input()) {
    wake_at(std::min(poller().time() + kLingerSilence, linger_end_));
  }
  if (stream_.input_ended() || overdue()) {
    phase_ = Phase::Closed;
  }
}

}  // namespace stoker::http
