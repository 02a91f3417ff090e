#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "protocol/keeper_messages.h"
#include "roles/keeper/fork_source.h"
#include "roles/keeper/parker.h"
#include "roles/keeper/ready_probe.h"

namespace stoker {

// One replica or worker, from the order to run it until its processes are gone.
class ReplicaRun {
 public:
  // `forks` is null unless the sandbox is a Python one. `on_change` must not destroy this object.
  ReplicaRun(Sandbox& sandbox, ForkSource* forks, const RunReplica& order, std::function<void()> on_change);

  void stop();
  void kill(Exit reason);  // with no grace
  void park(const ParkReplica& order);
  void resume(const WakeReplica& wake);

  // Follows what its sandbox and its template have done.
  void review();

  const KeptReplica& report() const { return report_; }

 private:
  enum class Rest : std::uint8_t { Awake, Parking, Lending, Parked, Resuming };

  ReplicaId id() const { return report_.status.replica; }
  bool is_worker() const { return sandbox_.config().kind == SandboxKind::Worker; }
  std::string origin() const;
  Path tmp_folder() const;
  Process::Handlers handlers();
  void end_phase(const char* name);

  void take_fork(ForkSource::Outcome outcome);
  void start_unforked();
  void placed();
  Result<> serve();
  void receive(const runner::FromRunner& message);
  void running();
  void ready();
  void time_out();
  void learned();
  void parked(Bytes held);
  void resumed(const std::vector<Phase>& phases);
  Exit rest_failure(std::string_view cause) const;
  void give_up(Exit reason, bool gently = true);
  void gone(const ProcessEnd& end);
  void finish(Exit exit);

  Sandbox& sandbox_;
  ForkSource* forks_;
  std::function<void()> on_change_;
  Allowance allowance_;
  Environment variables_;
  KeptReplica report_;
  StartReport start_;
  Time phase_started_;
  Timer deadline_;

  std::unique_ptr<Process> process_;
  std::optional<ReadyProbe> probe_;
  std::optional<Parker> parker_;
  Rest rest_ = Rest::Awake;  // Lending: it is parked, but the template still imports with its GPU
  Bytes parked_memory_;
  bool forked_ = false;
  bool inherits_state_ = false;
  int attempts_ = 0;
  std::string fork_failure_;
  std::optional<Exit> given_up_;  // why we are ending it
};

}  // namespace stoker
