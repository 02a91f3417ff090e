#pragma once

#include <memory>
#include <vector>

#include "base/result.h"
#include "platform/os/event_loop.h"
#include "platform/os/fd.h"
#include "platform/os/host_service.h"

namespace stoker {

// Makes services on this machine's loopback, such as systemd-resolved or a local proxy, answer at the same
// address inside a sandbox. Services that are not on loopback are ignored.
class LoopbackRelay {
 public:
  static Result<std::unique_ptr<LoopbackRelay>> start(EventLoop& loop, const Fd& network_namespace,
                                                      const std::vector<HostService>& services);
  ~LoopbackRelay();

 private:
  struct State;
  explicit LoopbackRelay(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace stoker
