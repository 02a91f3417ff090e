#pragma once

#include <vector>

#include "platform/gpu/driver.h"

namespace stoker {

// Whether the pids that the driver lists are those of our pid namespace. In a container they may be the
// host's, and one of those could match the wrong replica.
class DriverPids {
 public:
  explicit DriverPids(Path proc = "/proc");

  // In a container it takes one sample whose processes are all found here, with CUDA loaded.
  bool usable(const std::vector<GpuSample>& samples);

  bool has_ended(pid_t pid) const;

 private:
  bool uses_cuda(pid_t pid) const;

  Path proc_;
  bool proven_ = false;
  int misses_ = 0;
};

}  // namespace stoker
