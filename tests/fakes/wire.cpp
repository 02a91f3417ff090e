#include "wire.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

namespace fake {
namespace {

std::atomic<int> lifeline = -1;
std::atomic_flag attaching;
int forks = 0;

// Beside the library's real file, and with the same version.
std::string socket_path() {
  Dl_info self{};
  std::array<char, PATH_MAX> real{};
  if (dladdr(&forks, &self) == 0 || realpath(self.dli_fname, real.data()) == nullptr) {
    return {};
  }
  const std::string file = real.data();
  return file.substr(0, file.rfind('/')) + "/libnvidia-cfg" + file.substr(file.rfind(".so"));
}

int connect_to_daemon() {
  // A socket's address has no room for a long path.
  const int place = open(socket_path().c_str(), O_PATH | O_CLOEXEC);
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", place);
  int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(connection, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    close(connection);
    connection = -1;
  }
  close(place);
  return connection;
}

struct ThreadConnection {
  int descriptor = -1;
  int forks_when_made = 0;

  ~ThreadConnection() {
    if (forks_when_made == forks) {
      close(descriptor);
    }
    descriptor = -1;
  }

  int get() {
    if (descriptor < 0 || forks_when_made != forks) {
      descriptor = connect_to_daemon();
      forks_when_made = forks;
    }
    return descriptor;
  }
};

[[gnu::constructor]] void forget_connections_at_fork() {
  pthread_atfork(nullptr, nullptr, [] {
    ++forks;
    close(lifeline.exchange(-1));
    attaching.clear();
  });
}

ssize_t receive(int connection, char* buffer, std::size_t size, int flags) {
  return TEMP_FAILURE_RETRY(recv(connection, buffer, size, flags));
}

}  // namespace

bool read_line(int connection, std::string& line) {
  line.clear();
  std::array<char, 512> buffer{};
  while (!line.ends_with('\n')) {
    const ssize_t seen = receive(connection, buffer.data(), buffer.size(), MSG_PEEK);
    if (seen <= 0) {
      return false;
    }
    const std::string_view text(buffer.data(), seen);
    const std::size_t wanted = text.contains('\n') ? text.find('\n') + 1 : text.size();
    receive(connection, buffer.data(), wanted, 0);
    line.append(buffer.data(), wanted);
  }
  line.pop_back();
  return true;
}

bool write_all(int connection, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(::send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) {
      return false;
    }
    bytes.remove_prefix(sent);
  }
  return true;
}

void Reply::store(Text text) {
  if (status != 0) {
    return;
  }
  const std::string& field = fields.at(next_++);
  if (field.size() >= text.size) {
    status = kTooSmall;
    return;
  }
  std::memcpy(text.buffer, field.c_str(), field.size() + 1);
}

Reply Request::send() const {
  thread_local ThreadConnection connection;
  return send_on(connection.get());
}

Reply Request::send_on(int connection) const {
  Reply reply;
  std::string line = name_ + ('\t' + std::to_string(payload_.size)) + arguments_ + '\n';
  if (!write_all(connection, line) ||
      !write_all(connection, {static_cast<const char*>(payload_.data), payload_.size}) ||
      !read_line(connection, line)) {
    reply.status = connection < 0 ? kNoDriver : kUnknownError;
    return reply;
  }
  for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = line.find('\t', start);
    reply.fields.push_back(line.substr(start, end - start));
  }
  std::size_t size = 0;
  int status = 0;
  reply.into(&status, &size);
  reply.status = status;
  reply.payload.resize(size);
  for (std::size_t done = 0; done < size;) {
    const ssize_t got = receive(connection, &reply.payload[done], size - done, MSG_WAITALL);
    if (got <= 0) {
      reply.status = kUnknownError;
      break;
    }
    done += got;
  }
  return reply;
}

int attach(const char* library) {
  while (attaching.test_and_set()) {
    sched_yield();
  }
  int made = -1;
  if (lifeline < 0) {
    made = lifeline = connect_to_daemon();
    Request request("attach");
    request.add(library);
    request.send_on(made);
  }
  attaching.clear();
  return made;
}

std::string try_nodes() {
  const Reply nodes = ask("nodes");
  std::string report;
  for (std::size_t index = 2; index < nodes.fields.size(); ++index) {
    const std::string& path = nodes.fields[index];
    const int node = open(path.c_str(), (path.contains("nvidia-caps") ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    const int error = node < 0 ? errno : 0;
    report += path + ' ' + std::to_string(error) + '\n';
    close(node);
  }
  return report;
}

}  // namespace fake
