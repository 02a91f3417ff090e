#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/id.h"
#include "base/result.h"

// A relay connection, which an agent dials and leaves idle. The gateway sends one line to bind it to a
// replica, and the agent answers with one. After a yes, the bytes are the replica's both ways.
namespace stoker {

constexpr std::string_view kRelayProtocol = "stoker-relay/1";
constexpr std::size_t kSpareRelayConnections = 2;
constexpr std::size_t kMaxIdleRelayConnections = 1024;  // of a node
constexpr std::size_t kMaxRelayLine = 512;

struct RelayBinding {
  ReplicaId replica;
  std::size_t waiting = 0;  // other calls for which the gateway has no connection yet
};

// These have the newline.
std::string binding_line(const RelayBinding& binding);
std::string answer_line(const Result<>& connected);

// These take the line without it.
std::optional<RelayBinding> parse_binding(std::string_view line);
Result<> parse_answer(std::string_view line);

}  // namespace stoker
