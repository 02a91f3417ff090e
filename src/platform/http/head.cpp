#include "platform/http/head.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <functional>
#include <type_traits>

#include "base/text.h"
#include "platform/http/target.h"

namespace stoker::http {
namespace {

namespace beast = boost::beast;
using beast::error_code;

FieldKind kind_of(beast::http::field name) {
  using enum beast::http::field;
  switch (name) {
    case authorization:
      return FieldKind::Authorization;
    case connection:
      return FieldKind::Connection;
    case content_length:
      return FieldKind::ContentLength;
    case expect:
      return FieldKind::Expect;
    case host:
      return FieldKind::Host;
    case prefer:
      return FieldKind::Prefer;
    case transfer_encoding:
      return FieldKind::TransferEncoding;
    case upgrade:
      return FieldKind::Upgrade;
    case keep_alive:
    case proxy_authenticate:
    case proxy_authorization:
    case proxy_connection:
    case te:
    case trailer:
    case http2_settings:
      return FieldKind::OtherHopByHop;
    default:
      return FieldKind::Other;
  }
}

// Beast reads the head alone. BodyDecoder reads bodies, because it needs no bytes to be kept between reads.
template <typename HeadType>
class Parser final : public beast::http::basic_parser<std::is_same_v<HeadType, RequestHead>> {
 public:
  Parser(std::string_view text, HeadType& head) : text_(text), head_(head) {}

  Result<> parse() {
    head_.fields.clear();
    this->header_limit(static_cast<std::uint32_t>(text_.size()) + 1);
    this->body_limit(boost::none);
    error_code error;
    const std::size_t used = this->put(boost::asio::const_buffer(text_.data(), text_.size()), error);
    if (head_.fields.size() > kMaxFields) {
      return fail(ErrorCode::TooLarge, "it has more than {} header fields", kMaxFields);
    }
    if (error == beast::http::error::need_more || (!error && used != text_.size())) {
      return fail(ErrorCode::InvalidInput, "its lines must end in CR LF");
    }
    if (error) {
      return fail(ErrorCode::InvalidInput, "{}", error.message());
    }
    head_.keep_alive = this->keep_alive();
    head_.upgrade = head_.http11 && this->upgrade();
    head_.length = 0;
    if (this->is_done()) {
      head_.framing = Framing::Length;
    } else if (this->chunked()) {
      head_.framing = Framing::Chunked;
    } else if (this->need_eof()) {
      head_.framing = Framing::UntilClose;
    } else {
      head_.framing = Framing::Length;
      head_.length = this->content_length().value_or(0);
    }
    return {};
  }

 private:
  using Text = beast::string_view;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, error_code&) override {
    if constexpr (std::is_same_v<HeadType, RequestHead>) {
      head_.method = method;
      head_.path = target;
    }
    head_.http11 = version >= 11;
  }

  void on_response_impl(int status, Text reason, int version, error_code&) override {
    if constexpr (std::is_same_v<HeadType, ResponseHead>) {
      head_.status = status;
      head_.reason = reason;
    }
    head_.http11 = version >= 11;
  }

  void on_field_impl(beast::http::field known, Text name, Text value, error_code& error) override {
    // Beast joins a folded value in a buffer of its own.
    const bool folded = !value.empty() && (std::less()(value.data(), text_.data()) ||
                                           std::greater()(value.data(), &text_.back()));
    if (folded || head_.fields.size() > kMaxFields) {
      error = beast::http::error::bad_obs_fold;
      return;
    }
    head_.fields.push_back({name, value, kind_of(known)});
  }

  void on_header_impl(error_code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  std::size_t on_body_impl(Text, error_code&) override { return 0; }
  void on_chunk_header_impl(std::uint64_t, Text, error_code&) override {}
  std::size_t on_chunk_body_impl(std::uint64_t, Text, error_code&) override { return 0; }
  void on_finish_impl(error_code&) override {}

  std::string_view text_;
  HeadType& head_;
};

std::ptrdiff_t count(const Head& head, FieldKind kind) {
  return std::ranges::count(head.fields, kind, &Field::kind);
}

// Beast lets through repeated lengths and unknown codings, which the next reader might take differently.
Result<> check_framing(const Head& head) {
  int framing_fields = 0;
  for (const Field& field : head.fields) {
    if (field.kind == FieldKind::ContentLength) {
      framing_fields += field.value.contains(',') ? 2 : 1;
    } else if (field.kind == FieldKind::TransferEncoding) {
      ++framing_fields;
      if (!head.http11 || !equal_ignoring_case(field.value, "chunked")) {
        return fail(ErrorCode::InvalidInput, "the only Transfer-Encoding supported is chunked, in HTTP/1.1");
      }
    }
  }
  if (framing_fields > 1) {
    return fail(ErrorCode::InvalidInput,
                "its length is ambiguous; send one Content-Length or one Transfer-Encoding");
  }
  return {};
}

char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

}  // namespace

std::optional<std::string_view> Head::find(FieldKind kind) const {
  const auto found = std::ranges::find(fields, kind, &Field::kind);
  return found == fields.end() ? std::nullopt : std::optional(found->value);
}

Result<std::size_t> HeadScanner::scan(std::string_view input) {
  if (!input.empty() && (lower(input.front()) < 'a' || lower(input.front()) > 'z')) {
    return fail(ErrorCode::InvalidInput, "it is not plain HTTP/1; TLS is not supported here");
  }
  const std::string_view allowed = input.substr(0, kMaxHeadBytes);
  for (std::size_t end = allowed.find('\n', scanned_); end != std::string_view::npos;
       end = allowed.find('\n', end + 1)) {
    // A blank line without its CR ends the head too, so that the parser refuses it without a wait.
    const std::string_view before = allowed.substr(0, end);
    if (before.ends_with("\n\r") || before.ends_with('\n')) {
      scanned_ = 0;
      return end + 1;
    }
  }
  if (allowed.size() == kMaxHeadBytes) {
    return fail(ErrorCode::TooLarge, "its header is larger than {} KiB", kMaxHeadBytes / 1024);
  }
  scanned_ = allowed.size();
  return 0;
}

Result<> parse_request(std::string_view text, RequestHead& head) {
  TRY(Parser(text, head).parse());
  TRY(check_framing(head));
  const std::ptrdiff_t hosts = count(head, FieldKind::Host);
  if (hosts > 1 || (hosts == 0 && head.http11)) {
    return fail(ErrorCode::InvalidInput, "it must have one Host header");
  }
  if (count(head, FieldKind::Authorization) > 1) {
    return fail(ErrorCode::InvalidInput, "it has more than one Authorization header");
  }
  const Target target = TRY(parse_target(head.path));
  head.path = target.path;
  head.query = target.query;
  head.host = target.authority.empty() ? head.find(FieldKind::Host).value_or("") : target.authority;
  if (!is_authority(head.host)) {
    return fail(ErrorCode::InvalidInput, "its Host is not a host name or address with an optional port");
  }
  head.expects_continue = head.http11 && list_has(head.find(FieldKind::Expect).value_or(""), "100-continue");
  return {};
}

Result<> parse_response(std::string_view text, bool answers_head_request, ResponseHead& head) {
  Parser parser(text, head);
  parser.skip(answers_head_request);
  TRY(parser.parse());
  if (head.status < 100) {
    return fail(ErrorCode::InvalidInput, "bad status");
  }
  return check_framing(head);
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, lower, lower);
}

bool list_has(std::string_view list, std::string_view item) {
  while (!list.empty()) {
    const auto [first, rest] = cut(list, ',');
    if (equal_ignoring_case(trim(cut(first, ';').first), item)) {
      return true;
    }
    list = rest;
  }
  return false;
}

std::string_view connection_field(bool http11, bool keep_open) {
  if (!keep_open) {
    return "Connection: close\r\n";
  }
  return http11 ? "" : "Connection: keep-alive\r\n";
}

std::string_view reason_phrase(int status) {
  return beast::http::obsolete_reason(beast::http::int_to_status(static_cast<unsigned>(status)));
}

}  // namespace stoker::http
