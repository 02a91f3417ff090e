#include "roles/keeper/replica_run.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/os/clock.h"
#include "platform/os/log.h"
#include "platform/sandbox/replica_socket.h"
#include "roles/keeper/exit_message.h"

namespace stoker {
namespace {

constexpr Duration kStopGrace = 10s;
// For the template to finish imports with the GPU of a replica that is parked. Then it is ended.
constexpr Duration kLoanPatience = 10s;
constexpr std::size_t kMaxPhases = 16;
constexpr std::size_t kMaxPhaseName = 24;

Environment variables_of(const RunReplica& order) {
  std::vector<std::string_view> uuids;
  uuids.reserve(order.allocation.gpus.size());
  for (const GpuGrant& grant : order.allocation.gpus) {
    uuids.push_back(grant.uuid);
  }
  Environment variables = order.variables;
  variables["STOKER_REPLICA"] = order.replica.text();
  variables.try_emplace("STOKER_GPUS", fmt::format("{}", fmt::join(uuids, ",")));  // the agent names a slice
  return variables;
}

// The names end up in an HTTP header.
void add_runner_phases(std::vector<Phase>& phases, const runner::Ready& ready) {
  for (const runner::TimedStep& step : ready.phases) {
    const bool is_word = !step.name.empty() && step.name.size() <= kMaxPhaseName &&
                         step.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_-") == std::string::npos;
    if (is_word && phases.size() < kMaxPhases) {
      phases.push_back({step.name, std::clamp<Duration>(Duration(step.us), 0us, 24h)});
    }
  }
}

// A traceback says what went wrong on its last line, and every other message on its first.
std::string summary_of(const ProcessEnd& end, const Exit& exit) {
  return std::string(end.raised.empty() ? cut(exit.message, '\n').first : split(end.raised, '\n').back());
}

}  // namespace

ReplicaRun::ReplicaRun(Sandbox& sandbox, ForkSource* forks, const RunReplica& order,
                       std::function<void()> on_change)
    : sandbox_(sandbox),
      forks_(forks),
      on_change_(std::move(on_change)),
      allowance_(Allowance::of(order, sandbox.config().kind)),
      variables_(variables_of(order)),
      report_{.status = {order.replica}, .allocation = order.allocation},
      start_{.phases = order.phases},
      phase_started_(now()),
      deadline_(sandbox.loop()) {
  deadline_.after(sandbox.config().start_timeout, [this] { time_out(); });
  if (forks_ == nullptr) {
    start_unforked();
  } else {
    forks_->request({id(), allowance_, std::bind_front(&ReplicaRun::take_fork, this)});
  }
}

std::string ReplicaRun::origin() const {
  if (is_worker()) {
    return fmt::format("worker-{}", sandbox_.config().rank);
  }
  return sandbox_.config().kind == SandboxKind::Task ? "build" : id().text();
}

Path ReplicaRun::tmp_folder() const {
  return sandbox_.folder().tmp() / id().text();
}

Process::Handlers ReplicaRun::handlers() {
  return {[this] { placed(); }, std::bind_front(&ReplicaRun::receive, this),
          std::bind_front(&ReplicaRun::gone, this), [this] { running(); }};
}

void ReplicaRun::end_phase(const char* name) {
  const Time time = now();
  start_.phases.push_back({name, time - std::exchange(phase_started_, time)});
}

void ReplicaRun::take_fork(ForkSource::Outcome outcome) {
  if (outcome.failure) {
    finish(explain_end(*outcome.failure, sandbox_.config(), allowance_.limits.memory_cap, false));
    return;
  }
  if (now() - phase_started_ >= 1ms) {
    end_phase("template");
  }
  start_.tier = outcome.tier;
  if (!outcome.child) {
    start_.note = forks_->status().note;
    start_unforked();
    return;
  }
  start_.note = forks_->limitation();
  forked_ = true;
  inherits_state_ = outcome.inherits_state;
  process_ = std::move(outcome.child);
  process_->hand_over(origin(), allowance_, handlers());
}

void ReplicaRun::start_unforked() {
  forked_ = false;
  start_.tier = Tier::Fresh;
  process_ = std::make_unique<Process>(sandbox_, sandbox_.init(), origin(), allowance_, handlers());
}

void ReplicaRun::placed() {
  report_.status.pid = process_->pid();
  report_.cgroup = process_->cgroup().folders();
  on_change_();
  if (!forked_) {
    process_->exec(variables_);
  }
  end_phase(forked_ ? "fork" : "spawn");
  if (sandbox_.config().kind == SandboxKind::Server) {
    probe_.emplace(sandbox_, process_->pid(), [this](ReplicaAddress address) {
      report_.address = std::move(address);
      end_phase("listen");
      ready();
    });
  } else if (sandbox_.config().kind == SandboxKind::Python) {
    if (const Result<> serving = serve(); !serving) {
      process_->abort(serving.error());
    }
  }
}

Result<> ReplicaRun::serve() {
  // The tenant can write to the parent, so neither call follows a link.
  TRY(check_call(mkdir(tmp_folder().c_str(), 0700), "make the replica's temporary folder"));
  TRY(set_owner(tmp_folder(), sandbox_.root_user()));
  Environment variables = variables_;
  if (!sandbox_.config().env.contains("TMPDIR")) {
    variables["TMPDIR"] = "/tmp/" + id().text();
  }
  report_.address = {fmt::format("stoker-{}-{}", id(), ++attempts_)};
  const Fd listener = TRY(listen_for_replica(sandbox_.network_namespace(), report_.address));
  process_->send(runner::Serve{sandbox_.config().concurrency, std::move(variables), allowance_.memory_node},
                 std::array{listener.get()});
  return {};
}

void ReplicaRun::receive(const runner::FromRunner& message) {
  const auto* is_ready = std::get_if<runner::Ready>(&message);
  if (is_ready != nullptr && forks_ != nullptr && !report_.status.start && !given_up_) {
    add_runner_phases(start_.phases, *is_ready);
    ready();
    forks_->replica_ready(forked_);
    forks_->catch_up(id(), allowance_);
    if (!fork_failure_.empty()) {
      forks_->only_fresh_worked(fork_failure_);
    }
  } else if (std::holds_alternative<runner::Learned>(message) && forks_ != nullptr) {
    learned();
  }
}

// The template imports with this replica's GPU, which a parked one does not have.
void ReplicaRun::learned() {
  if (rest_ != Rest::Awake && !allowance_.devices.empty()) {
    forks_->fall_behind();
  } else {
    forks_->learned(id(), allowance_);
  }
}

void ReplicaRun::running() {
  if (is_worker() && !report_.status.start && !given_up_) {
    ready();
  }
}

void ReplicaRun::ready() {
  deadline_.cancel();
  probe_.reset();
  report_.status.start = start_;
  report_.network_namespace = fmt::format("/proc/{}/fd/{}", getpid(), sandbox_.network_namespace().get());
  on_change_();
}

void ReplicaRun::time_out() {
  const std::string limit = to_text(sandbox_.config().start_timeout);
  if (sandbox_.config().kind == SandboxKind::Task) {
    give_up({ExitKind::StartFailed, {}, fmt::format("it did not finish within {}", limit)});
    return;
  }
  if (is_worker()) {
    give_up({ExitKind::StartFailed,
             {},
             fmt::format("the node did not run its command within {}. Run `stoker doctor` there", limit)});
    return;
  }
  const std::string diagnosis =
      probe_ ? probe_->diagnosis() : "its code is still starting. Raise `start_timeout`";
  give_up({ExitKind::StartFailed, {}, fmt::format("it was not ready within {}: {}", limit, diagnosis)});
}

void ReplicaRun::park(const ParkReplica& order) {
  if (order.turn != report_.status.turn + 1 || rest_ != Rest::Awake || given_up_ || report_.status.exit) {
    return;
  }
  rest_ = Rest::Parking;
  if (!report_.status.start || is_worker()) {
    kill(rest_failure("only a replica that is ready can be. Call the endpoint first"));
    return;
  }
  if (process_->ending()) {
    return;
  }
  if (!parker_) {
    parker_.emplace(sandbox_, *process_,
                    Parker::Handlers{std::bind_front(&ReplicaRun::parked, this),
                                     std::bind_front(&ReplicaRun::resumed, this),
                                     [this](const std::string& cause) { kill(rest_failure(cause)); }});
  }
  parker_->park(report_.allocation, allowance_, order.room);
}

void ReplicaRun::parked(Bytes held) {
  rest_ = Rest::Lending;
  parked_memory_ = held;
  if (forks_ != nullptr && forks_->borrows_from(id())) {
    deadline_.after(kLoanPatience, [this] { forks_->give_back(id()); });
  }
  on_change_();
}

void ReplicaRun::review() {
  if (rest_ == Rest::Awake || !process_ || process_->ending()) {
    return;
  }
  if (!sandbox_.alive()) {
    // The kernel has sent it SIGKILL, of which it cannot die while cgroup v1 has it frozen.
    process_->kill();
  } else if (rest_ == Rest::Lending && !given_up_ && (forks_ == nullptr || !forks_->borrows_from(id()))) {
    deadline_.cancel();
    rest_ = Rest::Parked;
    ++report_.status.turn;
    report_.status.parked_memory = parked_memory_;
  }
}

void ReplicaRun::resume(const WakeReplica& wake) {
  if (wake.turn != report_.status.turn + 1 || rest_ != Rest::Parked || given_up_ || !parker_) {
    return;
  }
  rest_ = Rest::Resuming;
  if (process_->ending()) {
    return;
  }
  allowance_ = Allowance::of(wake.order, sandbox_.config().kind);
  report_.allocation = wake.order.allocation;
  start_ = {.tier = Tier::Parked, .phases = wake.order.phases};
  parker_->resume(report_.allocation, allowance_);
}

void ReplicaRun::resumed(const std::vector<Phase>& phases) {
  rest_ = Rest::Awake;
  start_.phases.insert(start_.phases.end(), phases.begin(), phases.end());
  ++report_.status.turn;
  report_.status.parked_memory = {};
  report_.status.start = start_;
  on_change_();
  if (forks_ != nullptr) {
    forks_->catch_up(id(), allowance_);
  }
}

Exit ReplicaRun::rest_failure(std::string_view cause) const {
  const char* what = "it ended while it was parked";
  if (rest_ != Rest::Parked) {
    what = rest_ == Rest::Resuming ? "it could not be resumed" : "it could not be parked";
  }
  return {ExitKind::ParkFailed, std::nullopt, fmt::format("{}: {}", what, cause)};
}

void ReplicaRun::stop() {
  give_up({ExitKind::Stopped, {}, "it was stopped"});
}

void ReplicaRun::kill(Exit reason) {
  if (report_.status.exit) {
    return;
  }
  const bool gpu_is_sound = reason.kind == ExitKind::ParkFailed;
  give_up(std::move(reason), false);
  if (process_) {
    process_->kill();
  }
  if (forks_ != nullptr && !gpu_is_sound) {
    forks_->give_back(id());
  }
}

void ReplicaRun::give_up(Exit reason, bool gently) {
  if (report_.status.exit || given_up_) {
    return;
  }
  probe_.reset();
  if (!process_) {
    forks_->cancel(id());
    finish(std::move(reason));
    return;
  }
  // One that is already dying keeps its own cause.
  if (!process_->ending() || !report_.status.start) {
    given_up_ = std::move(reason);
  }
  // One whose memory is off its GPU would block in its first CUDA call.
  const bool can_run = !parker_ || parker_->abandon();
  if (!gently || !report_.status.start || !can_run || (parker_ && !process_->cgroup().thaw())) {
    process_->kill();
  } else if (is_worker()) {
    process_->terminate_all(sandbox_.config().grace);
  } else {
    process_->terminate(kStopGrace);
  }
}

void ReplicaRun::gone(const ProcessEnd& end) {
  probe_.reset();
  parker_.reset();
  process_.reset();
  log::if_failed(remove_tree(tmp_folder()));
  // A quick command can be over before we have heard that it runs.
  if (end.exec_error == 0 && end.fault.empty()) {
    running();
  }
  const bool was_ready = report_.status.start.has_value();
  Exit exit = explain_end(end, sandbox_.config(), allowance_.limits.memory_cap, was_ready);
  const bool failed_at_rest = given_up_ ? given_up_->kind == ExitKind::ParkFailed : rest_ != Rest::Awake;
  if (failed_at_rest) {
    exit.kind = ExitKind::ParkFailed;
    if (end.out_of_memory) {
      exit.message = rest_failure(
                         "the kernel killed it to free memory. Give each workload on the node the "
                         "`memory` that it uses")
                         .message;
    } else {
      exit.message = given_up_ ? given_up_->message : rest_failure(exit.message).message;
    }
  } else if (given_up_) {
    exit.kind = given_up_->kind;
    exit.message =
        exit.kind == ExitKind::Stopped ? given_up_->message : with_last_output(given_up_->message, end);
  } else if (!was_ready && forked_ && (inherits_state_ || !end.fault.empty()) && !end.out_of_memory) {
    fork_failure_ = summary_of(end, exit);
    start_.note = fmt::format("the fork failed: {}", fork_failure_);
    sandbox_.log().add(origin(), LogStream::Stoker, start_.note + "; trying a fresh process");
    end_phase("failed_fork");
    start_unforked();
    return;
  }
  finish(std::move(exit));
}

void ReplicaRun::finish(Exit exit) {
  deadline_.cancel();
  exit.time = now();
  report_.status.exit = std::move(exit);
  on_change_();
}

}  // namespace stoker
