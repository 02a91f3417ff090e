#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "platform/http/inbound.h"
#include "roles/gateway/directory.h"
#include "roles/gateway/exchange.h"

namespace stoker::gateway {

// A caller's connection. It takes each call from its token to a slot, a link to the replica and an exchange,
// and decides what follows when one of them fails.
class Connection final : public http::Inbound {
 public:
  static constexpr Duration kDialTimeout = 10s;
  // The server learns of a replica's end a little after its connections break.
  static constexpr Duration kCauseWait = 1s;

  Connection(http::Acceptor& acceptor, Fd socket, Directory& directory);
  ~Connection() override;

 private:
  enum class Stage : std::uint8_t { Over, Queued, Dialling, Exchanging, AwaitingCause };
  using DialResult = std::optional<Result<Fd>>;

  void begin(const http::RequestHead& head) override;
  Result<Destination> destination_of(const http::RequestHead& head);
  void serve() override;

  void wait_for_slot();
  void connect();
  void wait_for_dial();
  void dial_failed(std::string_view reason);
  void start_exchange(Link link);
  void run_exchange();
  void replica_left();
  void await_cause();
  void wait_for_cause();

  void fail_call(const http::Response& response);
  void end_call();

  Directory& directory_;
  const std::string address_;
  Credential credential_;

  Stage stage_ = Stage::Over;
  bool replayed_ = false;  // though the replica may have acted on it
  std::string dial_failure_;
  NodeId node_;  // of its replica
  std::uint64_t vanishings_before_ = 0;
  Upload upload_;
  std::optional<Ticket> ticket_;
  std::shared_ptr<DialResult> dial_;
  std::optional<Exchange> exchange_;
};

}  // namespace stoker::gateway
