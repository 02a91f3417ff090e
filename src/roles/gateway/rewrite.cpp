#include "roles/gateway/rewrite.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace stoker::gateway {
namespace {

using http::Field;
using http::FieldKind;

// `prefix` is in lower case. CGI and WSGI servers read an underscore in a name as a hyphen.
bool name_starts_with(std::string_view name, std::string_view prefix) {
  return name.size() >= prefix.size() &&
         std::ranges::equal(name.substr(0, prefix.size()), prefix, {}, [](char letter) {
           return letter == '_' ? '-' : static_cast<char>(letter | ('a' - 'A'));
         });
}

bool is_ours(const Field& field) {
  return name_starts_with(field.name, "stoker-");
}

// A replica may trust these, so no caller gets to write them.
bool describes_caller(const Field& field) {
  return name_starts_with(field.name, "x-forwarded-") || name_starts_with(field.name, "x-real-ip") ||
         http::equal_ignoring_case(field.name, "forwarded");
}

// The fields that concern one connection (RFC 9110, 7.6.1).
class HopByHop {
 public:
  explicit HopByHop(const http::Head& head) {
    for (const Field& field : head.fields) {
      if (field.kind == FieldKind::Connection && !http::equal_ignoring_case(field.value, "keep-alive")) {
        const std::vector<std::string_view> items = split(field.value, ',');
        // No more names than a head has fields, or a long list would cost its length for each of them.
        const std::size_t count = std::min(items.size(), http::kMaxFields - named_.size());
        std::ranges::transform(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(count),
                               std::back_inserter(named_), trim);
      }
    }
  }

  bool has(const Field& field) const {
    switch (field.kind) {
      case FieldKind::Connection:
      case FieldKind::TransferEncoding:
      case FieldKind::Upgrade:
      case FieldKind::OtherHopByHop:
        return true;
      case FieldKind::ContentLength:
        return false;  // without it, the body would be read as the next message
      default:
        return std::ranges::any_of(
            named_, [&](std::string_view name) { return http::equal_ignoring_case(name, field.name); });
    }
  }

 private:
  std::vector<std::string_view> named_;
};

void write_field(const Field& field, http::Buffer& output) {
  output.append(field.name, ": ", field.value, "\r\n");
}

void write_upgrade(const http::Head& head, http::Buffer& output) {
  output.append("Connection: Upgrade\r\nUpgrade: ", head.find(FieldKind::Upgrade).value_or(""), "\r\n");
}

std::string timing(std::string_view name, Duration duration) {
  return fmt::format("{};dur={:.3f}", name, std::chrono::duration<double, std::milli>(duration).count());
}

}  // namespace

bool wants_tunnel(const http::RequestHead& head) {
  if (!head.upgrade || head.framing != http::Framing::Length || head.length > 0) {
    return false;
  }
  // Over h2c, later requests would reach the replica as they are, with their tokens.
  const std::string_view protocols = head.find(FieldKind::Upgrade).value_or("");
  return !protocols.empty() && !http::list_has(protocols, "h2c");
}

void write_request_head(const http::RequestHead& head, const Forwarding& forwarding, http::Buffer& output) {
  const std::string_view host = head.host.empty() ? "localhost" : head.host;
  output.append(head.method, " ", forwarding.path, head.query, " HTTP/1.1\r\nHost: ", host, "\r\n");
  const HopByHop hop_by_hop(head);
  for (const Field& field : head.fields) {
    const bool consumed = field.kind == FieldKind::Authorization || field.kind == FieldKind::Host ||
                          field.kind == FieldKind::Expect;
    if (!consumed && !hop_by_hop.has(field) && !is_ours(field) && !describes_caller(field)) {
      write_field(field, output);
    }
  }
  if (head.framing == http::Framing::Chunked) {
    output.append("Transfer-Encoding: chunked\r\n");
  }
  if (wants_tunnel(head)) {
    write_upgrade(head, output);
  }
  const std::string_view address = forwarding.caller_address;
  if (address.contains(':')) {
    output.append("Forwarded: for=\"[", address, "]\"");
  } else {
    output.append("Forwarded: for=", address);
  }
  output.append(";host=\"", host, "\";proto=http\r\nX-Forwarded-For: ", address,
                "\r\nX-Forwarded-Proto: http\r\nX-Forwarded-Prefix: ", forwarding.prefix, "\r\n\r\n");
}

void write_response_fields(const http::ResponseHead& head, http::Buffer& output) {
  const fmt::format_int status(head.status);
  output.append("HTTP/1.1 ", std::string_view(status.data(), status.size()), " ", head.reason, "\r\n");
  const HopByHop hop_by_hop(head);
  const bool may_have_length = head.status >= 200 && head.status != 204;
  for (const Field& field : head.fields) {
    if (!hop_by_hop.has(field) && !is_ours(field) &&
        (may_have_length || field.kind != FieldKind::ContentLength)) {
      write_field(field, output);
    }
  }
  if (head.status == 101) {
    write_upgrade(head, output);
  }
}

void write_start_fields(std::optional<Duration> waited, const StartReport* start, http::Buffer& output) {
  output.append("Stoker-Start: ", to_text(start != nullptr ? start->tier : Tier::Warm), "\r\n");
  if (!waited) {
    return;
  }
  output.append("Server-Timing: ", timing("queue", *waited));
  if (start != nullptr) {
    for (const Phase& phase : start->phases) {
      output.append(", ", timing(phase.name, phase.duration));
    }
  }
  output.append("\r\n");
}

}  // namespace stoker::gateway
