#include "roles/agent/gpu_monitor.h"

#include <algorithm>
#include <ranges>

#include "base/unit_text.h"
#include "platform/os/clock.h"
#include "platform/os/log.h"
#include "roles/agent/shares.h"
#include "roles/agent/xids.h"

namespace stoker {

GpuMonitor::GpuMonitor(EventLoop& loop, GpuDriver& driver, GpuHealth& health, GpuGate& gate,
                       const GpuInventory& inventory, Handlers handlers, MonitorLimits limits)
    : driver_(driver),
      health_(health),
      gate_(gate),
      handlers_(std::move(handlers)),
      limits_(limits),
      watchdog_([this](const GrantUse& use) {
        return shares::tolerated(gpus_.at(use.grant.uuid), use.grant, use.processes);
      }),
      next_sample_(loop) {
  for (const NodeGpu& found : inventory.gpus) {
    gpus_[found.gpu.uuid] = found.gpu;
    simulated_ = found.gpu.simulated;
  }
}

void GpuMonitor::watch(ReplicaId replica, const Allocation& allocation, const Cgroup::Folders& cgroup) {
  if (!allocation.gpus.empty()) {
    watched_[replica] = {allocation.gpus, cgroup};
  }
}

void GpuMonitor::sample_now() {
  if (gpus_.empty()) {
    return;
  }
  if (std::exchange(sampling_, true)) {
    sample_again_ = true;
    return;
  }
  next_sample_.cancel();
  driver_.sample([this](const Result<std::vector<GpuSample>>& answer) {
    sampled(answer);
    sampling_ = false;
    const Duration pause = watchdog_.suspects_any() ? limits_.second_look : limits_.period;
    next_sample_.after(std::exchange(sample_again_, false) ? Duration{} : pause, [this] { sample_now(); });
  });
}

void GpuMonitor::sampled(const Result<std::vector<GpuSample>>& answer) {
  check_for_hang(answer);
  const std::vector<GpuSample> samples = answer.value_or(std::vector<GpuSample>());
  const bool pids_usable = simulated_ || pids_.usable(samples);
  const std::vector<GpuUser> gpu_users = pids_usable && !simulated_ ? users(samples) : std::vector<GpuUser>();
  GpuReadings readings;
  std::vector<GrantUse> uses;
  for (const std::string& gpu : gpus_ | std::views::keys) {
    GpuCustody& custody = *gate_.custody_of(gpu);
    GpuReading& reading = readings.gpus.emplace_back(gpu);
    const auto sample =
        std::ranges::find(samples, gpu, [](const GpuSample& one) { return one.reading.uuid; });
    if (sample != samples.end()) {
      reading = sample->reading;
      if (sample->fault) {
        health_.raise(gpu, *sample->fault);
      }
    }
    // With no figure for its memory, an empty list of processes says nothing.
    if (sample != samples.end() && pids_usable && (reading.memory_used || !sample->processes.empty())) {
      const GpuAttribution attribution = attribute(*sample, gpu_users);
      uses.insert(uses.end(), attribution.uses.begin(), attribution.uses.end());
      reading.foreign_memory = foreign_memory(*sample, attribution.others);
      custody.set_has_strangers(reading.foreign_memory.value_or(Bytes{}) > Bytes{});
    } else if (sample != samples.end()) {
      custody.set_has_strangers(!sample->processes.empty() && replicas_on(gpu, std::nullopt).empty());
    }
    if (const auto xid = last_xids_.find(gpu); xid != last_xids_.end()) {
      reading.last_xid = xid->second;
    }
    reading.last_diagnostic = custody.last_diagnostic();
    reading.last_scrub = custody.last_scrub();
  }
  readings.replicas = use_by_replica(uses);
  handlers_.report(readings);
  for (const GrantUse& use : watchdog_.review(uses)) {
    handlers_.kill(
        {use.replica, use.granted ? ExitKind::OutOfMemory : ExitKind::Crashed, explain_overuse(use)});
  }
}

// Other failures, as after the driver's files were upgraded, leave running work unharmed.
void GpuMonitor::check_for_hang(const Result<std::vector<GpuSample>>& answer) {
  if (std::exchange(failing_, !answer) != failing_) {
    log::warning("{}", answer ? "the GPU driver answers again"
                              : "the GPU driver gives no readings: " + answer.error().message);
  }
  if (answer) {
    hung_since_.reset();
  } else if (!hung_since_ && answer.error().code == ErrorCode::Timeout) {
    hung_since_ = now();
  }
  if (hung_since_ && now() - *hung_since_ >= limits_.hung) {
    for (const std::string& gpu : gpus_ | std::views::keys) {
      health_.raise(gpu, fmt::format("its driver has not answered for {}", to_rough_text(limits_.hung)),
                    "Restart the machine");
    }
  }
}

std::vector<GpuUser> GpuMonitor::users(const std::vector<GpuSample>& samples) const {
  const bool any_process =
      std::ranges::any_of(samples, [](const GpuSample& one) { return !one.processes.empty(); });
  std::vector<GpuUser> found;
  for (const auto& [replica, watched] : watched_) {
    if (!watched.cgroup.empty()) {
      const std::vector<pid_t> pids = any_process ? Cgroup(watched.cgroup).processes() : std::vector<pid_t>();
      found.push_back({replica, watched.grants, {pids.begin(), pids.end()}});
    }
  }
  return found;
}

std::optional<Bytes> GpuMonitor::foreign_memory(const GpuSample& sample,
                                                const std::vector<GpuProcess>& others) const {
  Bytes foreign;
  for (const GpuProcess& process : others) {
    if (!pids_.has_ended(process.pid)) {
      foreign += process.memory;
    }
  }
  const bool may_be_ours =
      !simulated_ && foreign > Bytes{} &&
      std::ranges::any_of(replicas_on(sample.reading.uuid, std::nullopt),
                          [this](ReplicaId replica) { return watched_.at(replica).cgroup.empty(); });
  return may_be_ours ? std::nullopt : std::optional(foreign);
}

std::vector<ReplicaId> GpuMonitor::replicas_on(const std::string& gpu,
                                               const std::optional<Slice>& slice) const {
  std::vector<ReplicaId> replicas;
  for (const auto& [replica, watched] : watched_) {
    const auto grant = std::ranges::find(watched.grants, gpu, &GpuGrant::uuid);
    if (grant != watched.grants.end() && overlap(grant->slice, slice)) {
      replicas.push_back(replica);
    }
  }
  return replicas;
}

void GpuMonitor::hear(const XidEvent& event) {
  GpuCustody* custody = gate_.custody_of(event.uuid);
  if (custody == nullptr) {
    return;
  }
  const Xid xid = look_up_xid(event.xid);
  last_xids_[event.uuid] = xid.code;
  const std::vector<ReplicaId> replicas = replicas_on(event.uuid, event.slice);
  // One bad kernel can cause thousands.
  if (now() - period_began_ >= limits_.period) {
    period_began_ = now();
    xids_this_period_.clear();
  }
  const bool is_new = xids_this_period_.emplace(event.uuid, xid.code).second;
  if (is_new) {
    log::info("GPU {} reported {}", event.uuid, describe(xid));
  }
  if (is_new && xid.kind != XidKind::Notice) {
    const bool is_unsure = xid.kind == XidKind::Application && replicas.size() > 1;
    for (const ReplicaId replica : replicas) {
      handlers_.note(replica,
                     fmt::format("its GPU reported {}{}", describe(xid),
                                 is_unsure ? ", which a replica that shares it may have caused" : ""));
    }
  }
  if (xid.kind == XidKind::Hardware) {
    health_.raise(event.uuid, describe(xid), xid.remedy);
  }
  if (xid.kind == XidKind::Stuck) {
    // Among several, none can be blamed.
    for (const ReplicaId replica : replicas) {
      handlers_.kill({replica, replicas.size() == 1 ? ExitKind::Crashed : ExitKind::Lost,
                      fmt::format("its GPU reported {}, after which a program must start again. If that "
                                  "recurs, look for a kernel that never ends",
                                  describe(xid))});
    }
  }
  if (xid.kind == XidKind::Stuck || xid.kind == XidKind::Unclear) {
    custody->diagnose_soon();
  }
  if (is_new) {
    sample_now();
  }
}

}  // namespace stoker
