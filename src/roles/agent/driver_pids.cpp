#include "roles/agent/driver_pids.h"

#include <algorithm>

#include "platform/os/log.h"

namespace stoker {
namespace {

constexpr std::string_view kHostPidNamespace = "pid:[4026531836]";  // the kernel fixes its number
constexpr int kMissesBeforeWarning = 3;                             // a process may just have ended

}  // namespace

DriverPids::DriverPids(Path proc) : proc_(std::move(proc)) {
  std::error_code ignored;
  proven_ = std::filesystem::read_symlink(proc_ / "self/ns/pid", ignored) == kHostPidNamespace;
}

bool DriverPids::usable(const std::vector<GpuSample>& samples) {
  if (proven_) {
    return true;
  }
  std::vector<pid_t> pids;
  for (const GpuSample& sample : samples) {
    for (const GpuProcess& process : sample.processes) {
      if (process.pid > 0) {
        pids.push_back(process.pid);
      }
    }
  }
  // A driver may list nothing at all to a container.
  if (pids.empty()) {
    return false;
  }
  proven_ = std::ranges::all_of(pids, [this](pid_t pid) { return uses_cuda(pid); });
  misses_ = std::min(misses_ + 1, kMissesBeforeWarning + 1);
  if (!proven_ && misses_ == kMissesBeforeWarning) {
    log::warning(
        "the GPU driver lists processes that are not in this pid namespace, so no replica's use of a GPU is "
        "known, and one that gets around its share is not stopped. Run the agent in the host's pid "
        "namespace");
  }
  return proven_;
}

bool DriverPids::has_ended(pid_t pid) const {
  return pid > 0 && !path_exists(proc_ / std::to_string(pid));
}

bool DriverPids::uses_cuda(pid_t pid) const {
  return read_file(proc_ / std::to_string(pid) / "maps").value_or("").contains("/libcuda.so");
}

}  // namespace stoker
