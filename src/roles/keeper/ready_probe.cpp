#include "roles/keeper/ready_probe.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"
#include "platform/os/clock.h"
#include "platform/sandbox/replica_socket.h"
#include "platform/sandbox/socket_address.h"

namespace stoker {
namespace {

constexpr Duration kAnswerPatience = 10s;
constexpr Duration kHintAfter = 3s;
constexpr std::size_t kStatusPrefix = std::string_view("HTTP/1.1 200").size();

// With no listener on an ephemeral port, TCP may connect a socket to itself.
bool is_connected(const Fd& socket) {
  SocketAddress ours;
  SocketAddress theirs;
  return getsockname(socket.get(), ours.get(), &ours.size) == 0 &&
         getpeername(socket.get(), theirs.get(), &theirs.size) == 0 && ours != theirs;
}

}  // namespace

ReadyProbe::ReadyProbe(Sandbox& sandbox, pid_t pid, std::function<void(ReplicaAddress)> on_ready)
    : sandbox_(sandbox),
      pid_(pid),
      on_ready_(std::move(on_ready)),
      started_(now()),
      timer_(sandbox.loop()),
      hint_(sandbox.loop()) {
  for (const std::string& host : {std::string("127.0.0.1"), std::string("::1"), sandbox.address()}) {
    addresses_.push_back({host, sandbox.config().port});
  }
  try_again();
  hint_.after(kHintAfter, [this] {
    if (!other_ports().empty() || !last_status_.empty()) {
      sandbox_.log().add("stoker", LogStream::Stoker, "still waiting for the server: " + diagnosis());
    }
  });
}

void ReadyProbe::close() {
  watch_.reset();
  socket_.reset();
}

void ReadyProbe::try_again() {
  close();
  timer_.after(std::clamp<Duration>((now() - started_) / 50, 1ms, 250ms), [this] { try_address(0); });
}

void ReadyProbe::try_address(std::size_t index) {
  close();
  for (; index < addresses_.size(); ++index) {
    if (Result<Fd> socket = connect_to_replica(sandbox_.network_namespace(), addresses_[index])) {
      socket_ = std::move(*socket);
      watch_.emplace(sandbox_.loop(), socket_.get());
      watch_->when_writable([this, index] { connected(index); });
      timer_.after(kAnswerPatience, [this] { try_again(); });
      return;
    }
  }
  try_again();
}

void ReadyProbe::connected(std::size_t index) {
  if (!is_connected(socket_)) {
    try_address(index + 1);
    return;
  }
  const std::optional<std::string>& path = sandbox_.config().ready_path;
  if (!path) {
    std::exchange(on_ready_, nullptr)(addresses_[index]);
    return;
  }
  const std::string request = fmt::format(
      "GET {} HTTP/1.1\r\nHost: localhost:{}\r\nConnection: close\r\n\r\n", *path, addresses_[index].port);
  send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL);
  response_.clear();
  read_status(index);
}

void ReadyProbe::read_status(std::size_t index) {
  watch_->when_readable([this, index] {
    std::array<char, 4096> buffer;
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    response_.append(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (response_.size() < kStatusPrefix && (count > 0 || (count < 0 && errno == EAGAIN))) {
      read_status(index);
      return;
    }
    const bool is_http = response_.size() >= kStatusPrefix && response_.starts_with("HTTP/1.");
    last_status_ = is_http ? response_.substr(kStatusPrefix - 3, 3) : "no HTTP response";
    if (is_http && last_status_.starts_with('2')) {
      std::exchange(on_ready_, nullptr)(addresses_[index]);
    } else {
      try_again();
    }
  });
}

// The rows of /proc/net/tcp are "N: ADDRESS:PORT ADDRESS:PORT STATE ...", in hex.
std::vector<int> ReadyProbe::other_ports() const {
  constexpr std::string_view kListening = "0A";
  const std::vector<HostService>& relayed = sandbox_.config().services;
  std::vector<int> ports;
  for (const char* table : {"tcp", "tcp6"}) {
    const std::string rows = read_file(fmt::format("/proc/{}/net/{}", pid_, table)).value_or("");
    for (const std::string_view row : split(rows, '\n')) {
      const std::vector<std::string_view> fields = split(row, ' ');
      int port = 0;
      if (fields.size() > 3 && fields[3] == kListening) {
        const std::string_view hex = cut(fields[1], ':').second;
        std::from_chars(hex.begin(), hex.end(), port, 16);
      }
      if (port != 0 && port != sandbox_.config().port && std::ranges::count(ports, port) == 0 &&
          std::ranges::count(relayed, port, &HostService::port) == 0) {
        ports.push_back(port);
      }
    }
  }
  return ports;
}

std::string ReadyProbe::diagnosis() const {
  const SandboxConfig& config = sandbox_.config();
  if (!last_status_.empty()) {
    return fmt::format("GET {} gives {}, not 200. Check `ready_path`", config.ready_path.value_or(""),
                       last_status_);
  }
  if (const std::vector<int> ports = other_ports(); !ports.empty()) {
    return fmt::format("it listens on port {}, not {}. Have it listen on $PORT, or set `port: {}`",
                       fmt::join(ports, " and "), config.port, ports.front());
  }
  return fmt::format("nothing answers on port {}. Have it listen on $PORT, or raise `start_timeout`",
                     config.port);
}

}  // namespace stoker
