#pragma once

#include <functional>
#include <map>
#include <set>

#include "platform/sandbox/cgroup.h"
#include "protocol/keeper_messages.h"
#include "roles/agent/driver_pids.h"
#include "roles/agent/gpu_gate.h"
#include "roles/agent/gpu_use.h"

namespace stoker {

struct MonitorLimits {
  Duration period = 2s;
  Duration second_look = 500ms;  // at a replica that is above its share
  Duration hung = 2min;          // longer than a change of mode can keep the driver busy
};

// Samples the GPUs and hears their Xids. It tells the server what they do, finds their faults, and stops
// replicas that exceed their shares.
class GpuMonitor {
 public:
  struct Handlers {
    std::function<void(const GpuReadings&)> report;
    std::function<void(const KillReplica&)> kill;
    std::function<void(ReplicaId, const std::string&)> note;  // for its log
  };

  GpuMonitor(EventLoop& loop, GpuDriver& driver, GpuHealth& health, GpuGate& gate,
             const GpuInventory& inventory, Handlers handlers, MonitorLimits limits = {});

  // And from then on, every period.
  void sample_now();
  void hear(const XidEvent& event);

  // While it is on its GPUs. Its cgroup is empty until its keeper has named one.
  void watch(ReplicaId replica, const Allocation& allocation, const Cgroup::Folders& cgroup);
  void forget(ReplicaId replica) { watched_.erase(replica); }

 private:
  struct Watched {
    std::vector<GpuGrant> grants;
    Cgroup::Folders cgroup;
  };

  void sampled(const Result<std::vector<GpuSample>>& answer);
  void check_for_hang(const Result<std::vector<GpuSample>>& answer);
  std::vector<GpuUser> users(const std::vector<GpuSample>& samples) const;
  std::optional<Bytes> foreign_memory(const GpuSample& sample, const std::vector<GpuProcess>& others) const;
  std::vector<ReplicaId> replicas_on(const std::string& gpu, const std::optional<Slice>& slice) const;

  GpuDriver& driver_;
  GpuHealth& health_;
  GpuGate& gate_;
  Handlers handlers_;
  MonitorLimits limits_;
  std::map<std::string, Gpu> gpus_;
  bool simulated_ = false;
  DriverPids pids_;
  ShareWatchdog watchdog_;
  std::map<ReplicaId, Watched> watched_;
  std::map<std::string, int> last_xids_;
  std::set<std::pair<std::string, int>> xids_this_period_;
  Time period_began_;
  std::optional<Time> hung_since_;
  bool failing_ = false;
  bool sampling_ = false;
  bool sample_again_ = false;
  Timer next_sample_;
};

}  // namespace stoker
