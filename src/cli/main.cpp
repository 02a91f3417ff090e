#include <csignal>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "cli/console.h"
#include "platform/gpu/checkpoint.h"
#include "platform/gpu/helper_main.h"
#include "roles/keeper/keeper.h"

int main(int argc, char** argv) {
  // A peer that hangs up is an error for the one write, not the end of the process.
  std::signal(SIGPIPE, SIG_IGN);
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments.front() == "checkpoint") {
    const stoker::Result<> result = stoker::checkpoint::run(std::span(arguments).subspan(1));
    return result ? 0 : stoker::cli::report(result.error());
  }
  if (!arguments.empty() && arguments.front() == stoker::kGpuHelperCommand) {
    const stoker::Result<> result = stoker::run_gpu_helper(std::span(arguments).subspan(1));
    return result ? 0 : stoker::cli::report(result.error());
  }
  // The agent starts a keeper for every sandbox, so it skips the command line's set-up.
  const bool is_keeper = arguments.size() == 2 && arguments.front() == "keeper";
  const stoker::Result<> result =
      is_keeper ? stoker::run_keeper(arguments.back()) : stoker::cli::run_command_line(arguments);
  return result ? 0 : stoker::cli::report(result.error());
}
