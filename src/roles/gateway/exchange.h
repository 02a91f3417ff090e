#pragma once

#include <cstdint>
#include <string>

#include "platform/http/body.h"
#include "platform/http/stream.h"
#include "roles/gateway/endpoint.h"

namespace stoker::gateway {

// A request on its way to a replica. It outlives an attempt to send it.
struct Upload {
  static constexpr std::size_t kMaxReplayBytes = 256 * 1024;

  http::Buffer sent;       // its head and the body so far, for another attempt
  bool replayable = true;  // `sent` is complete
  bool chunked = false;
  bool has_body = false;
  bool idempotent = false;
  bool head_method = false;
  bool http11 = true;
  bool wants_tunnel = false;
};

// One attempt at a call, over one connection to a replica. It moves bytes both ways at once, and reads from
// one side only when the other has taken all that came before.
class Exchange {
 public:
  enum class Outcome : std::uint8_t {
    Waiting,      // for a socket
    Busy,         // there is more to move at once
    Complete,     // the rest of the response is in the caller's output
    CallerLeft,   // or half-closed, which looks the same
    ReplicaLeft,  // before the response's end
    BadRequest,   // see `problem`
    BadResponse,  // see `problem`
  };

  struct Parts {
    http::Stream& caller;
    http::BodyDecoder& request_body;
    Upload& upload;
    Ticket& ticket;
  };

  Exchange(Parts parts, Link link, Time now);
  // Gives the connection to the pool if it is fit for another call.
  ~Exchange();

  Outcome pump(bool caller_may_stay, Time now);

  bool awaits_first_byte() const { return request_sent_ && !responding_ && link_->input.empty(); }
  Time deadline() const;

  bool responding() const { return responding_; }  // the caller has been given a status
  bool caller_stays() const { return caller_stays_; }
  bool ends_by_closing() const { return ends_by_closing_; }  // so the caller cannot tell if it was cut
  const std::string& problem() const { return problem_; }

  bool link_was_used() const { return sent_before_ > 0; }
  bool replica_spoke() const { return replica_spoke_; }
  bool never_arrived() const { return link_->closed_before(link_->bytes_sent() - sent_before_); }
  int link_error() const { return link_->error(); }

 private:
  Result<> pump_request();
  void forward(std::string_view piece);
  Result<> pump_response(bool caller_may_stay);
  Result<bool> read_response_head(bool caller_may_stay);
  void begin_response(const http::ResponseHead& head, bool caller_may_stay);
  Outcome end_of_response();
  Outcome pump_tunnel();
  void relay(http::Stream& from, http::Stream& to);

  Parts parts_;
  Link link_;
  http::HeadScanner scanner_;
  http::BodyDecoder response_body_;
  std::string problem_;
  std::uint64_t sent_before_;
  Time request_end_;
  Time last_byte_;
  bool moved_ = false;
  bool request_sent_ = false;
  bool replica_spoke_ = false;
  bool responding_ = false;
  bool tunnel_ = false;
  bool chunking_ = false;
  bool ends_by_closing_ = false;
  bool caller_stays_ = false;
  bool replica_stays_ = false;
};

}  // namespace stoker::gateway
