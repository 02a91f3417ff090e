#include "platform/http/client.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/http/body.h"
#include "platform/http/head.h"
#include "platform/http/target.h"
#include "platform/os/clock.h"
#include "protocol/api.h"

namespace stoker::http {
namespace {

constexpr Duration kConnectTimeout = 10s;
constexpr Duration kUpgradeTimeout = 30s;

using Handle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;
using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

Handle make_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  Handle handle(curl_easy_init(), curl_easy_cleanup);
  CHECK(started == CURLE_OK && handle);
  return handle;
}

long milliseconds(Duration duration) {
  return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
}

bool is_success(long status) {
  return status >= 200 && status < 300;
}

bool is_loopback(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  char* text = nullptr;
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_GUESS_SCHEME) != CURLUE_OK ||
      curl_url_get(parsed.get(), CURLUPART_HOST, &text, 0) != CURLUE_OK) {
    return false;
  }
  const std::string host = to_lower(text);
  curl_free(text);
  const bool is_numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return host == "localhost" || host == "[::1]" || host == "0.0.0.0" ||
         (is_numeric && host.starts_with("127."));
}

int make_close_on_exec(void*, curl_socket_t socket, curlsocktype) {
  return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

void aim(CURL* handle, const std::string& url) {
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, milliseconds(kConnectTimeout));
  curl_easy_setopt(handle, CURLOPT_SOCKOPTFUNCTION, make_close_on_exec);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "stoker/" STOKER_VERSION);
  if (is_loopback(url)) {
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
  }
}

Failure transfer_failure(CURL* handle, CURLcode code, const std::string& url) {
  if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL) {
    return fail(ErrorCode::InvalidInput, "{:?} is not an HTTP address; write it as http://HOST:PORT", url);
  }
  if (code == CURLE_OPERATION_TIMEDOUT) {
    return fail(ErrorCode::Timeout, "{} did not answer in time", url);
  }
  long error = 0;
  curl_easy_getinfo(handle, CURLINFO_OS_ERRNO, &error);
  if (code == CURLE_COULDNT_CONNECT && error != 0) {
    return fail(ErrorCode::Unavailable, "cannot reach {}: {}", url, std::strerror(static_cast<int>(error)));
  }
  const bool connected = code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR || code == CURLE_GOT_NOTHING;
  return fail(ErrorCode::Unavailable, "{} {}: {}", connected ? "lost the connection to" : "cannot reach", url,
              curl_easy_strerror(code));
}

Result<> check_field(std::string_view name, std::string_view value) {
  if (value.find_first_of(std::string_view("\r\n\0", 3)) != std::string_view::npos) {
    return fail(ErrorCode::InvalidInput, "the value for the {} header has a line break; remove it", name);
  }
  return {};
}

Result<HeaderList> header_list(const Call& call, const std::string& token) {
  Fields fields = call.headers;
  const auto add_default = [&](std::string_view name, std::string value) {
    if (!find_header(fields, name)) {
      fields.emplace_back(name, std::move(value));
    }
  };
  if (!token.empty()) {
    add_default("Authorization", "Bearer " + token);
  }
  // An empty value keeps libcurl from adding its own.
  add_default("Content-Type", call.body.empty() ? "" : "application/json");
  add_default("Expect", "");
  HeaderList list(nullptr, curl_slist_free_all);
  for (const auto& [name, value] : fields) {
    TRY(check_field(name, value));
    list.reset(curl_slist_append(list.release(), fmt::format("{}: {}", name, value).c_str()));
  }
  return list;
}

struct Transfer {
  CURL* handle;
  const Call& call;
  Reply reply;
  bool too_large = false;

  static std::size_t on_header(char* data, std::size_t, std::size_t size, void* context) {
    Fields& headers = static_cast<Transfer*>(context)->reply.headers;
    const std::string_view line(data, size);
    if (line.starts_with("HTTP/")) {
      headers.clear();  // those were of an interim response
    } else if (const auto [name, value] = cut(line, ':'); name.size() < line.size()) {
      headers.emplace_back(name, trim(value));
    }
    return headers.size() > kMaxFields ? 0 : size;
  }

  static std::size_t on_body(char* data, std::size_t, std::size_t size, void* context) {
    Transfer& transfer = *static_cast<Transfer*>(context);
    if (transfer.call.on_body && is_success(transfer.status())) {
      transfer.call.on_body({data, size});
      return size;
    }
    if (std::cmp_greater(transfer.reply.body.size() + size, transfer.call.max_response.value)) {
      transfer.too_large = true;
      return 0;
    }
    transfer.reply.body.append(data, size);
    return size;
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }
};

// One request and its answer on a socket that libcurl has only connected.
class Handshake {
 public:
  Handshake(const Fd& socket, const std::string& url) : socket_(socket.get()), url_(url) {}

  Result<> write(std::string_view text) {
    while (!text.empty()) {
      TRY(wait_for(POLLOUT));
      const ssize_t count = send(socket_, text.data(), text.size(), MSG_NOSIGNAL);
      if (count < 0) {
        return lost();
      }
      text.remove_prefix(static_cast<std::size_t>(count));
    }
    return {};
  }

  Result<> expect_switch() {
    // A byte at a time, since what follows the head belongs to the next protocol.
    HeadScanner scanner;
    while (TRY(scanner.scan(input_.view()).context(url_)) == 0) {
      if (!TRY(read(1))) {
        return lost();
      }
    }
    ResponseHead head;
    TRY(parse_response(input_.view(), false, head).context(url_));
    if (head.status == 101) {
      return {};
    }
    input_.clear();
    BodyDecoder decoder(head);
    std::string body;
    while (!decoder.done() && body.size() < kMaxHeadBytes && (!input_.empty() || TRY(read(kReadSize)))) {
      body += TRY(decoder.next(input_).context(url_));
    }
    return Failure(api::error_from_response(head.status, body));
  }

 private:
  static constexpr std::size_t kReadSize = 4096;

  Result<bool> read(std::size_t limit) {
    TRY(wait_for(POLLIN));
    std::array<char, kReadSize> bytes;
    const ssize_t count = recv(socket_, bytes.data(), limit, 0);
    if (count > 0) {
      input_.append(std::string_view(bytes.data(), static_cast<std::size_t>(count)));
    }
    return count > 0;
  }

  Result<> wait_for(short events) const {
    pollfd wanted{.fd = socket_, .events = events};
    while (now() < deadline_) {
      if (poll(&wanted, 1, static_cast<int>(std::max(milliseconds(deadline_ - now()), 0L))) > 0) {
        return {};
      }
    }
    return fail(ErrorCode::Timeout, "{} did not answer in time", url_);
  }

  Failure lost() const { return fail(ErrorCode::Unavailable, "lost the connection to {}", url_); }

  int socket_;
  const std::string& url_;
  Time deadline_ = now() + kUpgradeTimeout;
  Buffer input_;
};

Result<Fd> connect_to(const std::string& url) {
  const Handle handle = make_handle();
  aim(handle.get(), url);
  curl_easy_setopt(handle.get(), CURLOPT_PROTOCOLS_STR, "http");
  curl_easy_setopt(handle.get(), CURLOPT_HTTPPROXYTUNNEL, 1L);
  curl_easy_setopt(handle.get(), CURLOPT_CONNECT_ONLY, 1L);
  if (const CURLcode code = curl_easy_perform(handle.get()); code != CURLE_OK) {
    return transfer_failure(handle.get(), code, url);
  }
  curl_socket_t socket = CURL_SOCKET_BAD;
  curl_easy_getinfo(handle.get(), CURLINFO_ACTIVESOCKET, &socket);
  return take_fd(fcntl(socket, F_DUPFD_CLOEXEC, 0), "keep the connection to {}", url);
}

}  // namespace

std::optional<std::string_view> Reply::header(std::string_view name) const {
  return find_header(headers, name);
}

struct Client::State {
  std::string token;
  Handle handle = make_handle();
};

Client::Client(std::string token) : state_(std::make_unique<State>(State{std::move(token)})) {}
Client::Client(Client&&) noexcept = default;
Client::~Client() = default;

Result<Reply> Client::send(const Call& call) {
  const HeaderList headers = TRY(header_list(call, state_->token));
  CURL* handle = state_->handle.get();
  Transfer transfer{handle, call};
  curl_easy_reset(handle);  // keeps its connections
  aim(handle, call.url);
  curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, call.method.c_str());
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, milliseconds(call.timeout));
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, Transfer::on_header);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, Transfer::on_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  if (call.method == "HEAD") {
    curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);
  } else if (!call.body.empty() || call.method == "POST" || call.method == "PUT") {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body.size()));
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, call.body.empty() ? "" : call.body.data());
  }

  const CURLcode code = curl_easy_perform(handle);
  if (transfer.too_large) {
    return fail(ErrorCode::TooLarge, "the answer from {} is larger than the limit of {}", call.url,
                to_rough_text(call.max_response));
  }
  if (code != CURLE_OK) {
    return transfer_failure(handle, code, call.url);
  }
  transfer.reply.status = static_cast<int>(transfer.status());
  return std::move(transfer.reply);
}

Result<std::string> Client::fetch(const Call& call) {
  Reply reply = TRY(send(call));
  if (!is_success(reply.status)) {
    return Failure(api::error_from_response(reply.status, reply.body));
  }
  return std::move(reply.body);
}

Result<Fd> Client::upgrade(const std::string& url, std::string_view protocol) {
  TRY(check_field("Authorization", state_->token));
  Fd socket = TRY(connect_to(url));
  const Target target = TRY(parse_target(url).context(url));
  Handshake handshake(socket, url);
  TRY(handshake.write(
      fmt::format("GET {}{} HTTP/1.1\r\nHost: {}\r\nConnection: Upgrade\r\nUpgrade: {}\r\n{}\r\n",
                  target.path, target.query, target.authority, protocol,
                  state_->token.empty() ? "" : "Authorization: Bearer " + state_->token + "\r\n")));
  TRY(handshake.expect_switch());
  return socket;
}

}  // namespace stoker::http
