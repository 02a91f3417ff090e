#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "roles/keeper/sandbox.h"

namespace stoker {

// Finds out when an HTTP server is ready, and on which of the sandbox's addresses. Nothing announces a new
// listener, so it asks: every millisecond at first, and later at a fiftieth of the time that it has waited.
class ReadyProbe {
 public:
  ReadyProbe(Sandbox& sandbox, pid_t pid, std::function<void(ReplicaAddress)> on_ready);

  // What it has seen instead, and what to do about it.
  std::string diagnosis() const;

 private:
  void try_address(std::size_t index);
  void connected(std::size_t index);
  void read_status(std::size_t index);
  void close();
  void try_again();
  std::vector<int> other_ports() const;

  Sandbox& sandbox_;
  pid_t pid_;
  std::function<void(ReplicaAddress)> on_ready_;
  std::vector<ReplicaAddress> addresses_;
  Time started_;
  Timer timer_;
  Timer hint_;
  Fd socket_;
  std::optional<Watch> watch_;
  std::string response_;
  std::string last_status_;
};

}  // namespace stoker
