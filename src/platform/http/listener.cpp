#include "platform/http/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <limits>
#include <memory>
#include <optional>

#include "base/text.h"
#include "platform/os/file.h"

namespace stoker::http {
namespace {

constexpr int kMaxPort = 65535;

struct HostAndPort {
  std::string host;
  int port = 0;
};

Result<HostAndPort> parse_address(std::string_view address) {
  const std::size_t colon = address.rfind(':');
  std::string_view host = address.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) {
    host = host.substr(1, host.size() - 2);
  }
  const std::int64_t port =
      colon == std::string_view::npos ? -1 : parse_integer(address.substr(colon + 1)).value_or(-1);
  if (host.empty() || host.contains(':') != bracketed || port < 0 || port > kMaxPort) {
    return fail(ErrorCode::InvalidInput,
                "{:?} is not an address to listen on; write HOST:PORT, as in 127.0.0.1:7700 or [::1]:7700",
                address);
  }
  return HostAndPort{std::string(host), static_cast<int>(port)};
}

// As /proc/PID/fd shows it.
std::optional<std::string> socket_listening_on(int port) {
  constexpr std::string_view kListening = "0A";
  const std::string suffix = fmt::format(":{:04X}", port);
  for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string table = read_file(path).value_or("");
    for (const std::string_view row : split(table, '\n')) {
      const std::vector<std::string_view> cells = split(row, ' ');
      if (cells.size() > 9 && cells[1].ends_with(suffix) && cells[3] == kListening) {
        return fmt::format("socket:[{}]", cells[9]);
      }
    }
  }
  return std::nullopt;
}

std::string holder_of(int port) {
  const Path proc = "/proc";
  const std::vector<std::string> none;
  const std::optional<std::string> socket = socket_listening_on(port);
  for (const std::string& pid : socket ? list_folder(proc).value_or(none) : none) {
    const Path descriptors = proc / pid / "fd";
    for (const std::string& descriptor :
         parse_integer(pid) ? list_folder(descriptors).value_or(none) : none) {
      std::error_code ignored;
      if (std::filesystem::read_symlink(descriptors / descriptor, ignored) == *socket) {
        return fmt::format("{:?} (pid {})", trim(read_file(proc / pid / "comm").value_or("")), pid);
      }
    }
  }
  return "another program";
}

Result<std::string> url_of(const Fd& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  TRY(check_call(getsockname(socket.get(), address, &size), "read the listener's address"));
  std::array<char, NI_MAXHOST> host_text{};
  std::array<char, NI_MAXSERV> port{};
  CHECK(getnameinfo(address, size, host_text.data(), host_text.size(), port.data(), port.size(),
                    NI_NUMERICHOST | NI_NUMERICSERV) == 0);
  const std::string_view host = host_text.data();
  if (storage.ss_family == AF_INET6) {
    return fmt::format("http://[{}]:{}", host == "::" ? "::1" : host, port.data());
  }
  return fmt::format("http://{}:{}", host == "0.0.0.0" ? "127.0.0.1" : host, port.data());
}

Failure bind_failure(int error, std::string_view address, int port) {
  switch (error) {
    case EADDRINUSE:
      return fail(ErrorCode::Conflict,
                  "cannot listen on {}: the port is in use by {}; stop that or choose another port", address,
                  holder_of(port));
    case EADDRNOTAVAIL:
      return fail(ErrorCode::InvalidInput,
                  "cannot listen on {}: this machine has no such address; use one of its own, or 0.0.0.0",
                  address);
    default:
      return errno_failure(error, fmt::format("listen on {}", address));
  }
}

}  // namespace

Result<Listener> listen_on(std::string_view address) {
  const HostAndPort wanted = TRY(parse_address(address));
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(wanted.host.c_str(), std::to_string(wanted.port).c_str(), &hints, &found)) {
    return fail(ErrorCode::InvalidInput, "cannot listen on {}: {}; give an address of this machine", address,
                gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);
  // A name such as localhost has both kinds of address, and IPv6 may be turned off.
  const addrinfo* chosen = found;
  while (chosen->ai_family != AF_INET && chosen->ai_next != nullptr) {
    chosen = chosen->ai_next;
  }

  Fd listener = TRY(take_fd(socket(chosen->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                            "listen on {}", address));
  // The connections of a server that was killed stay in the kernel for a minute.
  const int on = 1;
  TRY(check_call(setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "listen on {}",
                 address));
  // The kernel cuts the backlog down to net.core.somaxconn.
  if (bind(listener.get(), chosen->ai_addr, chosen->ai_addrlen) != 0 ||
      listen(listener.get(), std::numeric_limits<int>::max()) != 0) {
    return bind_failure(errno, address, wanted.port);
  }
  std::string url = TRY(url_of(listener));
  return Listener{std::move(listener), std::move(url)};
}

}  // namespace stoker::http
