#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/units.h"
#include "platform/http/server.h"
#include "platform/os/fd.h"

namespace stoker::http {

struct Call {
  std::string method = "GET";
  std::string url;
  Fields headers;
  std::string_view body;
  Duration timeout = 60s;  // for the whole exchange; zero is none
  Bytes max_response = mebibytes(64);
  // If set, the body of a 2xx response goes here as it arrives, and is not kept.
  std::function<void(std::string_view)> on_body;
};

struct Reply {
  int status = 0;
  Fields headers;
  std::string body;

  std::optional<std::string_view> header(std::string_view name) const;  // in any letter case
};

// A blocking client that keeps its connections alive. One thread at a time. Loopback never goes through a
// proxy.
class Client {
 public:
  explicit Client(std::string token);  // sent as a bearer token, unless empty
  Client(Client&&) noexcept;
  ~Client();

  // Any status is a reply. Fails with Unavailable or Timeout if none comes.
  Result<Reply> send(const Call& call);

  // The body of a 2xx reply, or else the error that the reply stands for.
  Result<std::string> fetch(const Call& call);

  // Asks for `Upgrade: protocol` and gives the non-blocking socket, having read nothing past the 101.
  Result<Fd> upgrade(const std::string& url, std::string_view protocol);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker::http
