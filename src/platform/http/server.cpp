#include "platform/http/server.h"

#include <algorithm>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/http/inbound.h"
#include "platform/http/target.h"
#include "protocol/api.h"

namespace stoker::http {
namespace {

Result<std::string> decode_query_text(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return percent_decode(spaced);
}

Result<Request> request_of(const RequestHead& head) {
  Request request{.method = std::string(head.method)};
  for (const std::string_view segment : split(head.path, '/')) {
    request.path.push_back(TRY(percent_decode(segment)));
  }
  for (const std::string_view pair : split(cut(head.query, '?').second, '&')) {
    const auto [name, value] = cut(pair, '=');
    std::string decoded_name = TRY(decode_query_text(name));
    std::string decoded_value = TRY(decode_query_text(value));
    request.query.emplace_back(std::move(decoded_name), std::move(decoded_value));
  }
  for (const Field& field : head.fields) {
    request.headers.emplace_back(field.name, field.value);
  }
  return request;
}

class Connection final : public Inbound {
 public:
  Connection(Acceptor& acceptor, Fd socket, Bytes max_body, const Server::Handlers& handlers)
      : Inbound(acceptor, std::move(socket)), max_body_(max_body), handlers_(handlers) {}
  ~Connection() override { detach_responder(); }

  void answer(const Response& response) {
    detach_responder();
    respond(response);
  }

  void upgrade(std::string_view protocol, std::move_only_function<void(Fd)> take) {
    detach_responder();
    stream().output.append("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ", protocol,
                           "\r\n\r\n");
    take_socket_ = std::move(take);
    wake();
  }

 private:
  void begin(const RequestHead& head) override {
    if (const Result<> admitted = admit(head); !admitted) {
      respond(error_response(admitted.error()));
      return;
    }
    invite_body();
    wake_at(poller().time() + limits().stall_timeout);
  }

  Result<> admit(const RequestHead& head) {
    Request request = TRY(request_of(head).context("cannot read the request"));
    if (handlers_.admit) {
      TRY(handlers_.admit(request));
    }
    TRY(check_size(head.length));
    unread_ = std::move(request);
    return {};
  }

  Result<> check_size(std::uint64_t size) const {
    if (std::cmp_greater(size, max_body_.value)) {
      return fail(ErrorCode::TooLarge, "the request's body is larger than the limit of {}",
                  to_rough_text(max_body_));
    }
    return {};
  }

  void serve() override {
    stream().send();
    if (unread_) {
      read_request();
    } else if (stream().hung_up()) {
      detach_responder();
      close();
    } else if (take_socket_ && stream().output.empty()) {
      close();
      take_socket_(stream().release());
    }
  }

  void read_request() {
    const Result<> read = read_body();
    if (read && body().done()) {
      dispatch();
    } else if (!read) {
      unread_.reset();
      respond(error_response(read.error()));
    } else if (stream().input_ended()) {
      close();
    } else if (overdue()) {
      unread_.reset();
      const std::string message =
          fmt::format("the request's body stopped arriving for {}", to_text(limits().stall_timeout));
      respond({.status = 408, .body = api::error_json({ErrorCode::Timeout, message})});
    } else if (stream().readable()) {
      wake();
    }
  }

  Result<> read_body() {
    if (!body().done() && stream().receive()) {
      wake_at(poller().time() + limits().stall_timeout);
    }
    while (!body().done() && !stream().input.empty()) {
      const std::string_view piece = TRY(body().next(stream().input).context("cannot read the request"));
      TRY(check_size(unread_->body.size() + piece.size()));
      unread_->body += piece;
    }
    return {};
  }

  void dispatch();
  void detach_responder();

  Bytes max_body_;
  const Server::Handlers& handlers_;
  std::optional<Request> unread_;  // while its body arrives
  Responder::State* responder_ = nullptr;
  std::move_only_function<void(Fd)> take_socket_;
};

}  // namespace

struct Responder::State {
  explicit State(Connection* waiting) : connection(waiting) {}
  ~State() {
    if (connection != nullptr) {
      connection->answer(error_response({ErrorCode::Internal, "the server dropped the request; try again"}));
    }
  }

  Connection* connection;
};

void Connection::dispatch() {
  clear_deadline();
  auto responder = std::make_shared<Responder::State>(this);
  responder_ = responder.get();
  handlers_.handle(*std::exchange(unread_, std::nullopt), Responder(std::move(responder)));
  if (stream().hung_up()) {
    wake();
  }
}

void Connection::detach_responder() {
  if (responder_ != nullptr) {
    std::exchange(responder_, nullptr)->connection = nullptr;
  }
}

void Responder::send(Response response) const {
  if (open()) {
    state_->connection->answer(response);
  }
}

bool Responder::open() const {
  return state_->connection != nullptr;
}

void Responder::upgrade(std::string_view protocol, std::move_only_function<void(Fd)> take) const {
  if (open()) {
    state_->connection->upgrade(protocol, std::move(take));
  }
}

std::optional<std::string_view> find_header(const Fields& headers, std::string_view name) {
  for (const auto& [key, value] : headers) {
    if (equal_ignoring_case(key, name)) {
      return value;
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> Request::header(std::string_view name) const {
  return find_header(headers, name);
}

std::optional<std::string_view> Request::parameter(std::string_view name) const {
  const auto found = std::ranges::find(query, name, &Fields::value_type::first);
  return found == query.end() ? std::nullopt : std::optional<std::string_view>(found->second);
}

Response error_response(const Error& error) {
  Response response{.status = api::http_status(error.code), .body = api::error_json(error)};
  if (error.code == ErrorCode::Unauthenticated) {
    response.headers.emplace_back("WWW-Authenticate", "Bearer");
  }
  return response;
}

struct Server::State {
  State(EventLoop& loop, Fd listener, Bytes max_body, Handlers given, const ClientLimits& limits)
      : handlers(std::move(given)),
        poller(loop),
        acceptor(poller, std::move(listener), limits, [this, max_body](Acceptor& owner, Fd socket) {
          return std::make_unique<Connection>(owner, std::move(socket), max_body, handlers);
        }) {}

  Handlers handlers;
  Poller poller;
  Acceptor acceptor;
};

Server::Server(EventLoop& loop, Fd listener, Bytes max_body, Handlers handlers, const ClientLimits& limits)
    : state_(std::make_shared<State>(loop, std::move(listener), max_body, std::move(handlers), limits)) {}

Server::~Server() = default;

}  // namespace stoker::http
