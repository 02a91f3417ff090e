#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "base/result.h"
#include "platform/http/body.h"
#include "platform/http/head.h"
#include "platform/http/poller.h"
#include "platform/http/server.h"
#include "platform/http/stream.h"

// Connections from clients: what the API server and the gateway have in common.
namespace stoker::http {

class Inbound;

// Accepts connections and owns them.
class Acceptor final : public Actor {
 public:
  using Factory = std::function<std::unique_ptr<Inbound>(Acceptor&, Fd)>;

  Acceptor(Poller& poller, Fd listener, const ClientLimits& limits, Factory factory);
  ~Acceptor() override;

  // Closes the listener, and each connection once it has no request. Calls `done` when none is left.
  void drain(Task done);
  void close_all();
  void wake_all();

 private:
  friend class Inbound;

  void advance() override;
  void admit(Fd socket);
  void remove(Inbound& connection);

  Stream listener_;
  ClientLimits limits_;
  Factory factory_;
  RequestHead head_;  // shared, since a head is needed only while its request begins
  bool draining_ = false;
  bool failing_ = false;
  Task drained_;
  std::unordered_map<Inbound*, std::unique_ptr<Inbound>> connections_;
};

// Reads one request's head after another, and closes in such a way that the last response arrives. A subclass
// serves each request, and ends it with `respond`, `finish` or `close`.
class Inbound : public Actor {
 public:
  Inbound(Acceptor& acceptor, Fd socket);

 protected:
  // The head's text is valid until the stream next receives.
  virtual void begin(const RequestHead& head) = 0;
  // Follows `begin`, and each wake-up until the request ends. The subclass sets the deadline meanwhile.
  virtual void serve() = 0;

  // Sends a whole response. These three may be called from outside `serve` too.
  void respond(const Response& response);
  // The rest of the response is in the stream's output.
  void finish(bool keep_open);
  void close();

  // Tells a client that waits with `Expect: 100-continue` to send its body.
  void invite_body();
  bool may_keep_open() const { return keep_alive_ && !acceptor_.draining_; }

  Stream& stream() { return stream_; }
  BodyDecoder& body() { return body_; }
  const ClientLimits& limits() const { return acceptor_.limits_; }

 private:
  enum class Phase : std::uint8_t { Idle, Reading, Serving, Sending, Lingering, Closed };

  void advance() final;
  void read_head();
  void refuse(const Error& error);
  bool skip_body();
  void send_rest();
  bool discard_input();
  void linger();

  Acceptor& acceptor_;
  Stream stream_;
  HeadScanner scanner_;
  BodyDecoder body_;
  Time linger_end_;
  Phase phase_ = Phase::Idle;
  bool http11_ = true;
  bool keep_alive_ = false;
  bool head_request_ = false;
  bool expects_continue_ = false;
};

}  // namespace stoker::http
