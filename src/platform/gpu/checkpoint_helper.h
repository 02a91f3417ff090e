#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "platform/os/line_stream.h"

namespace stoker {

// One run of `stoker checkpoint`. Destroying it kills that, and never waits. A handler may do so.
class CheckpointHelper {
 public:
  struct Handlers {
    std::function<void(std::string_view word, std::string_view value)> on_news;
    std::function<void(const Result<>&)> on_end;
  };

  static Result<std::unique_ptr<CheckpointHelper>> start(EventLoop& loop, std::vector<std::string> arguments,
                                                         const std::vector<pid_t>& pids, Handlers handlers);
  ~CheckpointHelper();
  CheckpointHelper(const CheckpointHelper&) = delete;
  CheckpointHelper& operator=(const CheckpointHelper&) = delete;

 private:
  CheckpointHelper(EventLoop& loop, pid_t pid, Fd output, Handlers handlers);

  void receive(std::string_view line);
  void end(const Result<>& result);

  pid_t pid_;
  Handlers handlers_;
  std::optional<LineStream> output_;
};

}  // namespace stoker
