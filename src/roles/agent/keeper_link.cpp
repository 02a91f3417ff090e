#include "roles/agent/keeper_link.h"

#include <fcntl.h>

#include <csignal>

#include "base/text.h"
#include "platform/os/log.h"

namespace stoker {
namespace {

constexpr Duration kRemoveRetry = 5s;

}  // namespace

void KeeperLink::start(std::move_only_function<Result<SandboxConfig>()> set_up) {
  services_.workers.run(services_.loop, std::move(set_up), [this](const Result<SandboxConfig>& config) {
    if (const Result<> started = config ? spawn_keeper() : Failure(config.error()); !started) {
      remove(started.error().message);
    }
  });
}

// We make the socket, so that there is nothing to wait for before we connect.
Result<> KeeperLink::spawn_keeper() {
  const SandboxFolder folder = services_.machine.sandbox_folder(id_);
  const Fd listener = TRY(folder.listen());
  const Fd nothing = TRY(open_file("/dev/null", O_RDONLY));
  const Fd log = TRY(open_file(folder.keeper_log(), O_WRONLY | O_CREAT | O_APPEND, 0600));
  // /proc/self/exe is this very version, even if its file has been replaced since.
  child_ = TRY(spawn({.program = "/proc/self/exe",
                      .arguments = {"stoker", "keeper", folder.path()},
                      .descriptors = {nothing.get(), log.get(), log.get(), listener.get()},
                      .own_session = true}));
  return connect();
}

void KeeperLink::reconnect() {
  if (!connect()) {
    remove("");
  }
}

Result<> KeeperLink::connect() {
  Fd socket = TRY(services_.machine.sandbox_folder(id_).connect());
  stream_.emplace(services_.loop, std::move(socket),
                  LineStream::Handlers{std::bind_front(&KeeperLink::receive, this), [this] { remove(""); }});
  for (const std::string& line : std::exchange(held_, {})) {
    stream_->send(line);
  }
  return {};
}

void KeeperLink::send(const ToKeeper& message) {
  if (stream_) {
    stream_->send(to_json(message));
  } else {
    held_.push_back(to_json(message));
  }
}

void KeeperLink::receive(std::string_view line) {
  Result<FromKeeper> message =
      from_json<FromKeeper>(line).context(fmt::format("a message from sandbox {}", id_));
  log::if_failed(message);
  if (message) {
    handlers_.on_message(*message);
  }
}

void KeeperLink::remove(std::string failure) {
  removing_ = true;
  stream_.reset();
  const auto clear_up = [&machine = services_.machine, id = id_,
                         child = std::exchange(child_, 0)]() -> Result<std::string> {
    if (child != 0) {
      kill(child, SIGKILL);  // not yet reaped, so the pid is still its own
      wait_for_exit(child);
    }
    const std::string keeper_log = read_file(machine.sandbox_folder(id).keeper_log()).value_or("");
    TRY(machine.remove_sandbox(id));
    return std::string(trim(keeper_log));
  };
  services_.workers.run(services_.loop, clear_up,
                        [this, failure = std::move(failure)](const Result<std::string>& said) {
                          if (!said) {
                            // Until then its replicas keep their allocations, since a process may still hold
                            // a GPU.
                            log::warning("sandbox {} is not gone yet: {}", id_, said.error().message);
                            retry_.after(kRemoveRetry, [this, failure] { remove(failure); });
                            return;
                          }
                          if (!said->empty()) {
                            log::warning("the keeper of sandbox {} said: {}", id_, *said);
                          }
                          std::exchange(handlers_, {}).on_gone(failure.empty() ? *said : failure);
                        });
}

}  // namespace stoker
