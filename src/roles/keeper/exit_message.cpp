#include "roles/keeper/exit_message.h"

#include <sys/wait.h>

#include <cstring>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/os/clock.h"

namespace stoker {
namespace {

std::string how_it_ended(std::optional<int> wait_status) {
  if (!wait_status) {
    return "it ended";
  }
  if (!WIFSIGNALED(*wait_status)) {
    return fmt::format("it exited with code {}", WEXITSTATUS(*wait_status));
  }
  const char* name = sigabbrev_np(WTERMSIG(*wait_status));
  return name != nullptr ? fmt::format("it was killed by SIG{}", name)
                         : fmt::format("it was killed by signal {}", WTERMSIG(*wait_status));
}

std::string why_it_cannot_run(int error, const SandboxConfig& config) {
  const std::string& program = config.command.front();
  const std::string cause =
      fmt::format("cannot run {:?}: {}", program, std::generic_category().message(error));
  if (config.kind == SandboxKind::Python) {
    return cause + ". Install python3 on the node";
  }
  if (error == EACCES) {
    return cause + ". Make it executable with chmod +x, or name its interpreter in `command`";
  }
  if (program.contains(' ')) {
    return cause + ". Give each word of `command` as an item of its own, as in [python3, server.py]";
  }
  return cause +
         ". Check `command`: the program must be in the image's PATH, or in `source` and named as ./NAME";
}

std::string describe(const ProcessEnd& end, const SandboxConfig& config, Bytes memory_cap, bool was_ready) {
  if (end.out_of_memory) {
    return with_last_output(
        fmt::format("it ran out of memory at its limit of {}. Raise `memory`, for example to {}",
                    to_rough_text(memory_cap), to_text(mebibytes((memory_cap.value >> 20) * 2))),
        end);
  }
  if (!end.raised.empty()) {
    return fmt::format("its code raised an exception while starting. Fix it and deploy again.\n{}",
                       end.raised);
  }
  if (end.exec_error != 0) {
    return why_it_cannot_run(end.exec_error, config);
  }
  if (!end.fault.empty()) {
    return fmt::format("the node could not start it: {}. Run `stoker doctor` there", end.fault);
  }
  std::string text = how_it_ended(end.wait_status);
  if (config.kind == SandboxKind::Task) {
    return with_last_output(text, end);
  }
  if (config.kind == SandboxKind::Worker) {
    return with_last_output(fmt::format("{}. Look for the cause in `stoker logs {}`", text, config.job), end);
  }
  if (!was_ready) {
    text += config.kind == SandboxKind::Server ? fmt::format(" before it was serving on port {}", config.port)
                                               : " before it was ready";
  }
  if (!was_ready && end.wait_status == 0 && config.kind == SandboxKind::Server) {
    return with_last_output(text + ". `command` must run an HTTP server in the foreground", end);
  }
  return with_last_output(fmt::format("{}. Look for the cause in `stoker logs {}`", text, config.hostname),
                          end);
}

}  // namespace

Exit explain_end(const ProcessEnd& end, const SandboxConfig& config, Bytes memory_cap, bool was_ready) {
  if (config.kind == SandboxKind::Worker && was_ready && end.wait_status == 0) {
    return {ExitKind::Succeeded, 0, how_it_ended(end.wait_status), now()};
  }
  Exit exit{was_ready ? ExitKind::Crashed : ExitKind::StartFailed};
  if (end.out_of_memory) {
    exit.kind = ExitKind::OutOfMemory;
  }
  exit.code = end.wait_status ? std::optional(exit_code(*end.wait_status)) : std::nullopt;
  exit.message = describe(end, config, memory_cap, was_ready);
  exit.time = now();
  return exit;
}

std::string with_last_output(std::string text, const ProcessEnd& end) {
  const std::string_view output = trim(end.last_output);
  return output.empty() ? std::move(text) : fmt::format("{}\nIts last output:\n{}", text, output);
}

}  // namespace stoker
