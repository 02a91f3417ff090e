#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "core/model/tier.h"
#include "platform/gpu/driver.h"
#include "roles/agent/gpu_health.h"
#include "roles/agent/leftovers.h"

namespace stoker {

struct CustodyLimits {
  Duration idle = 2s;  // before a GPU is scrubbed or diagnosed ahead of need
  Duration diagnostic_period = 10min;
  int scrub_tries = 2;
};

// One GPU between its replicas: it diagnoses and scrubs it, while it is idle if it can, and lets a replica on
// only when that is over. One errand runs at a time, and replicas come on in the order in which they asked.
class GpuCustody {
 public:
  // The GPU itself, or a slice.
  struct Device {
    std::string uuid;
    std::optional<Slice> slice;
  };

  // Gets what the replica waited for. It fails with Unavailable if the GPU is out of use.
  using Done = GpuDriver::Done<std::vector<Phase>>;

  GpuCustody(EventLoop& loop, GpuDriver& driver, GpuHealth& health, const Gpu& gpu, Path traces,
             CustodyLimits limits);

  // Until this, not all of its holders are known, so it is never taken for idle.
  void begin();

  void expect(ReplicaId replica);  // its slice or mode is being made ready
  // `done` runs before this returns if nothing needs doing, and never if the replica leaves first.
  void admit(ReplicaId replica, TenantId tenant, Device device, Done done);
  void hold(ReplicaId replica, TenantId tenant, const std::optional<Slice>& slice);  // it is there already
  void leave(ReplicaId replica);

  void advance();  // as after its health has changed
  void diagnose_soon();
  void set_mig_mode(MigMode mode) { mig_mode_ = mode; }
  void set_has_strangers(bool has);

  MigMode mig_mode() const { return mig_mode_; }
  std::optional<Time> last_diagnostic() const { return last_diagnostic_; }
  std::optional<Duration> last_scrub() const { return last_scrub_; }

 private:
  enum class Chore : std::uint8_t { Diagnostic, Scrub };

  struct Waiter {
    ReplicaId replica;
    TenantId tenant;
    Device device;
    Done done;
    Time since;
    std::vector<Phase> phases;
    int failed_scrubs = 0;
  };

  struct Errand {
    Chore chore = Chore::Diagnostic;
    Device device;
    Time began;
    std::unique_ptr<GpuDriver::Errand> work;  // none once it is cancelled
  };

  std::optional<Chore> needed_by(const Waiter& waiter) const;
  bool first_needs(Chore chore, const Device& device) const;
  void let_first_on();
  void turn_first_away(Error error);
  bool is_quiet() const;
  void rest(Duration pause);
  void use_idle_time();
  void tend(const Device& device);
  void run(Chore chore, const Device& device);
  void ended(const Result<>& result);
  void diagnosed(const Result<>& result);
  void scrub_failed(const Error& error, bool awaited);

  GpuDriver& driver_;
  GpuHealth& health_;
  CustodyLimits limits_;
  std::string uuid_;
  MigMode mig_mode_;
  Leftovers leftovers_;
  std::set<ReplicaId> expected_;
  std::deque<Waiter> waiters_;
  std::map<ReplicaId, std::optional<Slice>> holders_;
  std::optional<Errand> errand_;
  Timer idle_;
  bool begun_ = false;
  bool has_strangers_ = false;
  bool diagnostic_was_late_ = false;
  Time diagnostic_due_;
  Time scrub_ahead_from_;
  std::string diagnostic_trouble_;
  std::optional<Time> last_diagnostic_;
  std::optional<Duration> last_scrub_;
};

}  // namespace stoker
