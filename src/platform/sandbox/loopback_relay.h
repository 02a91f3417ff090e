#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/result.h"
#include "core/model/host_service.h"
#include "platform/os/event_loop.h"
#include "platform/os/fd.h"

namespace stoker {

// Makes services on this machine's loopback, such as systemd-resolved or a local proxy, answer at the same
// address inside a sandbox. Services that are not on loopback are ignored.
class LoopbackRelay {
 public:
  // For each service. A connection past the limit is reset; a new flow replaces the one longest unused.
  static constexpr std::size_t kMaxConnections = 128;
  static constexpr std::size_t kMaxUdpFlows = 128;

  // The namespace's loopback must be up.
  static Result<std::unique_ptr<LoopbackRelay>> start(EventLoop& loop, const Fd& network_namespace,
                                                      const std::vector<HostService>& services);
  ~LoopbackRelay();

 private:
  struct State;
  explicit LoopbackRelay(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace stoker
