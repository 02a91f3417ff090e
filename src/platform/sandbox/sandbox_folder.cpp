#include "platform/sandbox/sandbox_folder.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "protocol/json.h"

namespace stoker {
namespace {

constexpr int kBacklog = 8;

// Goes through a descriptor of the folder, because a socket's path has room for only 107 bytes.
Result<Fd> keeper_socket(const Path& folder, int (*attach)(int, const sockaddr*, socklen_t)) {
  const Fd opened = TRY(open_file(folder, O_PATH | O_DIRECTORY));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(address.sun_path, "/proc/self/fd/{}/keeper.sock", opened.get());
  Fd socket = TRY(take_fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
  TRY(check_call(attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
                 "reach the keeper's socket in {}", folder));
  return socket;
}

}  // namespace

Result<SandboxConfig> SandboxFolder::read_config() const {
  return from_json<SandboxConfig>(TRY(read_file(config()))).context(config().native());
}

Result<> SandboxFolder::write_config(const SandboxConfig& sandbox) const {
  return replace_file(config(), to_json(sandbox), 0600);
}

Result<Fd> SandboxFolder::listen() const {
  Fd socket = TRY(keeper_socket(path_, ::bind));
  TRY(check_call(::listen(socket.get(), kBacklog), "listen in {}", path_));
  return socket;
}

Result<Fd> SandboxFolder::connect() const {
  return keeper_socket(path_, ::connect);
}

std::string cgroup_prefix(SandboxId sandbox) {
  return sandbox.text() + "-";
}

}  // namespace stoker
