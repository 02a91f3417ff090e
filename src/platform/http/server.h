#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"
#include "base/units.h"
#include "platform/os/event_loop.h"
#include "platform/os/fd.h"

namespace stoker::http {

using Fields = std::vector<std::pair<std::string, std::string>>;

// The first value with this name, in any letter case.
std::optional<std::string_view> find_header(const Fields& headers, std::string_view name);

struct Request {
  std::string method;
  std::vector<std::string> path;  // decoded segments: /v1/endpoints is {"v1", "endpoints"}
  Fields query;                   // decoded
  Fields headers;
  std::string body;

  std::optional<std::string_view> header(std::string_view name) const;  // in any letter case
  std::optional<std::string_view> parameter(std::string_view name) const;
};

struct Response {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  Fields headers;
};

Response error_response(const Error& error);

struct ClientLimits {
  std::size_t max_connections = 1024;
  Duration idle_timeout = 75s;   // between requests
  Duration head_timeout = 30s;   // for a whole request head
  Duration stall_timeout = 60s;  // between the bytes of a body, either way
};

// Answers one request, once, on the server's loop, now or later. Copies share that answer. It does nothing
// once the client has gone. If every copy is dropped unanswered, the client gets a 500.
class Responder {
 public:
  struct State;
  explicit Responder(std::shared_ptr<State> state) : state_(std::move(state)) {}

  void send(Response response) const;

  // Whether an answer would still reach the client. A hang-up is noticed while the request waits.
  bool open() const;

  // Sends 101 and hands over the non-blocking socket. The client must send nothing before it has read the
  // 101.
  void upgrade(std::string_view protocol, std::move_only_function<void(Fd)> take) const;

 private:
  std::shared_ptr<State> state_;
};

// An HTTP/1.1 server for whole requests of bounded size, with deadlines for slow clients.
class Server {
 public:
  struct Handlers {
    // Sees a request before its body is read, so that a stranger cannot make the server hold one.
    std::function<Result<>(const Request&)> admit;
    std::function<void(Request, Responder)> handle;
  };

  Server(EventLoop& loop, Fd listener, Bytes max_body, Handlers handlers, const ClientLimits& limits = {});
  ~Server();  // closes every connection

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace stoker::http
