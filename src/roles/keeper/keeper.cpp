#include "roles/keeper/keeper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "platform/os/clock.h"
#include "platform/os/line_stream.h"
#include "platform/os/log.h"
#include "roles/keeper/replica_run.h"

namespace stoker {
namespace {

constexpr int kListenerDescriptor = 3;

// Only the watch on GPUs needs to know of a replica that is not ready, and a message would slow other starts.
bool is_news(const KeptReplica& replica, const KeptReplica& before) {
  return replica.status.start != before.status.start || replica.status.turn != before.status.turn ||
         replica.allocation != before.allocation ||
         (replica.cgroup != before.cgroup && !replica.allocation.gpus.empty());
}

// Owns one sandbox, and answers for it to whichever agent is connected. It keeps each exit and each log line
// until the server has stored it, so an agent may be away for any time.
class Keeper {
 public:
  Keeper(EventLoop& loop, SandboxFolder folder, SandboxConfig config, Time started)
      : loop_(loop),
        folder_(std::move(folder)),
        config_(std::move(config)),
        listener_(kListenerDescriptor),
        listener_watch_(loop, listener_.get()),
        log_(
            loop,
            [this](std::vector<LogLine> lines) {
              send(LogBatch{config_.tenant, config_.owner, config_.id, std::move(lines)});
            },
            config_.kind == SandboxKind::Worker ? LogBuffer::Flood::Wait : LogBuffer::Flood::Drop) {
    launch();
    launched_ = now();
    launch_time_ = launched_ - started;
    accept_agents();
  }

 private:
  struct Entry {
    std::unique_ptr<ReplicaRun> run;  // until its exit is reported
    KeptReplica reported;
  };

  void launch() {
    Result<std::unique_ptr<Sandbox>> launched = Sandbox::launch(loop_, config_, folder_, log_);
    if (!launched) {
      launch_failure_ = launched.error().message;
      return;
    }
    sandbox_ = std::move(*launched);
    sandbox_->when_init_ends([this] { review_soon(); });
    if (config_.kind == SandboxKind::Python) {
      forks_ = std::make_unique<ForkSource>(*sandbox_, [this] { review_soon(); });
    }
  }

  void accept_agents() {
    listener_watch_.when_readable([this] {
      if (Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)); socket) {
        LineStream::Handlers handlers{std::bind_front(&Keeper::receive, this), [this] { agent_.reset(); }};
        agent_ = std::make_unique<LineStream>(loop_, std::move(socket), std::move(handlers));
        tell_everything();
      }
      accept_agents();
    });
  }

  void tell_everything() {
    for (const auto& [id, entry] : replicas_) {
      send(entry.reported);
    }
    if (template_) {
      send(TemplateChanged{*template_});
    }
    log_.resend();
    send(KeeperSynced{retiring_});
  }

  void send(const FromKeeper& message) {
    if (agent_) {
      agent_->send(to_json(message));
    }
  }

  void receive(std::string_view line) {
    Result<ToKeeper> message = from_json<ToKeeper>(line);
    log::if_failed(message);
    if (message) {
      std::visit([this](auto& alternative) { handle(alternative); }, *message);
      review_soon();
    }
  }

  void handle(RunReplica& order) {
    const auto [entry, is_new] = replicas_.try_emplace(
        order.replica, Entry{.reported = {.status = {order.replica}, .allocation = order.allocation}});
    if (!is_new) {
      return;
    }
    if (!sandbox_) {
      const std::string cause = launch_failure_.empty() ? "it had just ended" : launch_failure_;
      entry->second.reported.status.exit =
          Exit{launch_failure_.empty() ? ExitKind::Lost : ExitKind::StartFailed,
               {},
               fmt::format("its sandbox could not be set up: {}. Run `stoker doctor` on the node", cause),
               now()};
      send(entry->second.reported);
      retiring_ = true;
      return;
    }
    // Orders that were waiting when the sandbox came up had waited for it.
    if (!has_had_replica_ || now() - launched_ < 1ms) {
      order.phases.push_back({"sandbox", launch_time_});
    }
    has_had_replica_ = true;
    retiring_ = retiring_ || config_.kind != SandboxKind::Python;
    entry->second.run =
        std::make_unique<ReplicaRun>(*sandbox_, forks_.get(), order, [this] { review_soon(); });
  }

  ReplicaRun* find_run(ReplicaId id) const {
    const auto entry = replicas_.find(id);
    return entry == replicas_.end() ? nullptr : entry->second.run.get();
  }

  void handle(const StopReplica& stop) {
    if (ReplicaRun* run = find_run(stop.replica)) {
      run->stop();
    }
  }

  void handle(const ForgetReplica& forget) {
    if (const auto entry = replicas_.find(forget.replica); entry != replicas_.end() && !entry->second.run) {
      replicas_.erase(entry);
    }
  }

  void handle(const KillReplica& kill) {
    if (ReplicaRun* run = find_run(kill.replica)) {
      run->kill({kill.kind, std::nullopt, kill.message});
    }
  }

  void handle(const ParkReplica& park) {
    if (ReplicaRun* run = find_run(park.replica)) {
      run->park(park);
    }
  }

  void handle(const WakeReplica& wake) {
    if (ReplicaRun* run = find_run(wake.order.replica)) {
      run->resume(wake);
    }
  }

  void handle(const DropTemplate&) { retiring_ = true; }
  void handle(const LogsStored& stored) { log_.stored(stored.up_to); }

  // Later, so that nothing is destroyed from within its own callback.
  void review_soon() {
    if (!std::exchange(review_posted_, true)) {
      loop_.post([this] {
        review_posted_ = false;
        review();
      });
    }
  }

  void review() {
    report_progress();
    report_exits();
    const bool running =
        std::ranges::any_of(replicas_, [](const auto& entry) { return entry.second.run != nullptr; });
    if (sandbox_ && !running && (retiring_ || !sandbox_->alive())) {
      retiring_ = true;
      forks_.reset();
      sandbox_.reset();
      log_.flush();
    }
    if (retiring_ && !sandbox_ && replicas_.empty() && log_.empty()) {
      loop_.stop();
    }
  }

  void report_progress() {
    for (auto& [id, entry] : replicas_) {
      if (!entry.run) {
        continue;
      }
      entry.run->review();
      const bool worth_sending = is_news(entry.run->report(), entry.reported);
      entry.reported = entry.run->report();
      entry.reported.status.exit.reset();
      if (worth_sending) {
        send(entry.reported);
      }
    }
  }

  // The template's state goes first, so that whoever waits for an exit sees what it left behind.
  void report_exits() {
    std::vector<Entry*> ended;
    for (auto& [id, entry] : replicas_) {
      if (!entry.run || !entry.run->report().status.exit) {
        continue;
      }
      // Whoever follows a job's log stops at its end.
      if (config_.kind == SandboxKind::Worker && !log_.empty()) {
        continue;
      }
      if (forks_ && retiring_) {
        forks_->give_back(id);
      }
      if (!forks_ || !forks_->borrows_from(id)) {
        ended.push_back(&entry);
      }
    }
    if (forks_ && !ended.empty() && !retiring_) {
      forks_->want_spare();
    }
    report_template();
    for (Entry* entry : ended) {
      entry->reported = std::exchange(entry->run, nullptr)->report();
      log_.flush();
      send(entry->reported);
    }
  }

  void report_template() {
    if (!forks_ || !has_had_replica_) {
      return;
    }
    if (Template status = forks_->status(); status != template_) {
      template_ = std::move(status);
      send(TemplateChanged{*template_});
    }
  }

  EventLoop& loop_;
  SandboxFolder folder_;
  SandboxConfig config_;
  Fd listener_;
  Watch listener_watch_;
  std::unique_ptr<LineStream> agent_;
  LogBuffer log_;

  std::string launch_failure_;
  Time launched_;
  Duration launch_time_{};
  std::unique_ptr<Sandbox> sandbox_;
  std::unique_ptr<ForkSource> forks_;
  std::optional<Template> template_;
  std::map<ReplicaId, Entry> replicas_;
  bool has_had_replica_ = false;
  bool retiring_ = false;
  bool review_posted_ = false;
};

// The sandbox inherits these.
void set_limits() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_max = std::min<rlim_t>(descriptors.rlim_max, 1 << 20);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
}

// RDMA locks its buffers in memory, which the cgroup's cap bounds anyway.
void allow_locked_memory() {
  rlimit locked{RLIM_INFINITY, RLIM_INFINITY};
  // A container may forbid raising the hard limit.
  if (setrlimit(RLIMIT_MEMLOCK, &locked) != 0 && getrlimit(RLIMIT_MEMLOCK, &locked) == 0) {
    locked.rlim_cur = locked.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &locked);
  }
}

}  // namespace

Result<> run_keeper(const Path& path) {
  const Time started = now();
  SandboxFolder folder(path);
  SandboxConfig config = TRY(folder.read_config());
  TRY(check_call(fcntl(kListenerDescriptor, F_SETFD, FD_CLOEXEC),
                 "find the agent's socket; only an agent runs a keeper"));
  TRY(check_call(chdir("/"), "leave the working directory"));
  prctl(PR_SET_NAME, "stoker-keeper");
  set_limits();
  if (config.kind == SandboxKind::Worker) {
    allow_locked_memory();
  }

  // Out of the agent's cgroup, which a service manager may empty when the agent stops.
  const Cgroup own = Cgroup(config.cgroup).child(cgroup_prefix(config.id) + "keeper");
  TRY(own.create());
  TRY(own.add(getpid()));

  EventLoop loop;
  Keeper keeper(loop, std::move(folder), std::move(config), started);
  loop.run();
  return {};
}

}  // namespace stoker
