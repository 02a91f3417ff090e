#pragma once

#include <optional>
#include <string_view>

#include "core/model/tier.h"
#include "platform/http/buffer.h"
#include "platform/http/head.h"

// What changes in a head as it passes through the gateway.
namespace stoker::gateway {

struct Forwarding {
  std::string_view prefix;  // /TENANT/ENDPOINT
  std::string_view path;
  std::string_view caller_address;
};

// Whether the request asks for a protocol that the gateway will tunnel.
bool wants_tunnel(const http::RequestHead& head);

void write_request_head(const http::RequestHead& head, const Forwarding& forwarding, http::Buffer& output);

// The status line and the end-to-end fields. The caller adds the rest and the blank line.
void write_response_fields(const http::ResponseHead& head, http::Buffer& output);

// Stoker-Start and Server-Timing. `start` is the one that the call waited for, or null.
void write_start_fields(std::optional<Duration> waited, const StartReport* start, http::Buffer& output);

}  // namespace stoker::gateway
