#include "roles/keeper/fork_source.h"

#include <algorithm>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/os/clock.h"
#include "platform/os/log.h"
#include "roles/keeper/exit_message.h"
#include "roles/keeper/process_table.h"

namespace stoker {
namespace {

// Long enough for most first calls, so that forking the next spare does not slow the one that was waiting.
constexpr Duration kSpareDelay = 300ms;
// One failed fork may be chance, such as a download that broke.
constexpr int kForkFailuresTolerated = 1;
constexpr std::size_t kMaxReasonBytes = 1000;
constexpr MilliCpu kSpareWeight{10};

ForkVerdict read_verdict(const SandboxConfig& config) {
  const ForkVerdict most{config.snapshot ? ForkMode::Snapshot : ForkMode::Imports};
  return from_json<ForkVerdict>(read_file(config.fork_verdict).value_or("")).value_or(most);
}

// PyTorch cannot count slices through NVML. Given one's name it would initialise CUDA, which spoils a
// template.
Environment variables_for_imports(const Allowance& allowance) {
  Environment variables = allowance.variables;
  variables.erase("CUDA_VISIBLE_DEVICES");
  return variables;
}

}  // namespace

ForkSource::ForkSource(Sandbox& sandbox, std::function<void()> on_change)
    : sandbox_(sandbox),
      on_change_(std::move(on_change)),
      verdict_(read_verdict(sandbox.config())),
      prepare_deadline_(sandbox.loop()),
      spare_delay_(sandbox.loop()) {}

// A start that waits for the bulk of the imports is a fresh one, although it ends in a fork. A template that
// knew nothing does them in its second preparation.
bool ForkSource::has_its_imports() const {
  const bool catching_up = preparing_ && preparations_ == 1 && modules_ == 0;
  return template_ && !template_->ending() && preparations_ > 0 && !catching_up;
}

void ForkSource::request(Request request) {
  waiters_.push_back({std::move(request), has_its_imports() ? Tier::Fork : Tier::Fresh});
  advance();
}

void ForkSource::cancel(ReplicaId replica) {
  std::erase_if(waiters_, [&](const Waiter& waiter) { return waiter.request.replica == replica; });
  if (preparations_ == 0) {
    give_back(replica);
  }
}

void ForkSource::learned(ReplicaId replica, const Allowance& allowance) {
  if (template_ && !template_->ending()) {
    to_prepare_ = Loan{replica, allowance};
    advance();
  }
}

void ForkSource::catch_up(ReplicaId lender, const Allowance& allowance) {
  if (std::exchange(behind_, false)) {
    learned(lender, allowance);
  }
}

void ForkSource::replica_ready(bool forked) {
  fork_failures_ = forked ? 0 : fork_failures_;
  spare_delay_.after(kSpareDelay, [this] { want_spare(); });
}

void ForkSource::want_spare() {
  spare_wanted_ = true;
  advance();
}

void ForkSource::only_fresh_worked(const std::string& fork_failure) {
  if (has_failed_too_often() && verdict_.mode != ForkMode::Never) {
    step_down(fmt::format("forked replicas fail where fresh ones start: {}", fork_failure));
  }
}

bool ForkSource::has_failed_too_often() {
  return ++fork_failures_ > kForkFailuresTolerated;
}

bool ForkSource::borrows_from(ReplicaId replica) const {
  const auto lends = [&](const std::optional<Loan>& loan) {
    return loan && loan->replica == replica && !loan->allowance.devices.empty();
  };
  return lends(preparing_) || lends(to_prepare_);
}

void ForkSource::give_back(ReplicaId replica) {
  if (borrows_from(replica)) {
    end_template();
  }
}

void ForkSource::end_template() {
  ending_on_purpose_ = true;
  template_->kill();
}

Template ForkSource::status() const {
  Template status{.revision = sandbox_.config().revision, .note = verdict_.reason};
  if (!template_ || template_->ending()) {
    status.state = waiters_.empty() && !template_ ? TemplateState::Unusable : TemplateState::Preparing;
    status.note = verdict_.mode == ForkMode::Never || loss_.empty() ? verdict_.reason : loss_;
    return status;
  }
  status.state = has_its_imports() ? TemplateState::Ready : TemplateState::Preparing;
  status.snapshot = verdict_.mode == ForkMode::Snapshot;
  status.memory = template_->memory_used() + (spare_ ? spare_->memory_used() : Bytes{});
  status.settled = !preparing_ && !spare_wanted_ && (!spare_ || spare_stands_by_);
  status.time_saved = time_preparing_;
  return status;
}

// Does the next thing that the state allows, and is called after every change to it.
void ForkSource::advance() {
  while (!waiters_.empty() && verdict_.mode == ForkMode::Never) {
    const Waiter waiter = std::move(waiters_.front());
    waiters_.pop_front();
    waiter.request.done({});
  }
  if (!template_ && !waiters_.empty()) {
    start_template({waiters_.front().request.replica, waiters_.front().request.allowance});
  }
  const auto can_fork = [this] { return template_ && !template_->ending() && !preparing_; };
  while (can_fork() && !waiters_.empty()) {
    const Waiter waiter = std::move(waiters_.front());
    waiters_.pop_front();
    if (spare_ && spare_->ending()) {
      discard_spare();
    }
    spare_wanted_ = false;
    spare_delay_.cancel();
    waiter.request.done({spare_ ? std::move(spare_) : fork_spare(), std::nullopt, waiter.tier,
                         modules_ > 0 || verdict_.mode == ForkMode::Snapshot});
  }
  if (can_fork() && to_prepare_) {
    prepare(*std::exchange(to_prepare_, std::nullopt));
  }
  if (can_fork() && std::exchange(spare_wanted_, false) && !spare_) {
    spare_ = fork_spare();
    spare_stands_by_ = false;
  }
  on_change_();
}

void ForkSource::start_template(const Loan& loan) {
  preparations_ = 0;
  modules_ = 0;
  time_preparing_ = {};
  ending_on_purpose_ = false;
  loss_.clear();
  allowance_ = {.limits = loan.allowance.limits, .cpus = loan.allowance.cpus};
  preparing_ = loan;
  const auto on_placed = [this, loan] {
    template_->exec({});
    prepare(loan);
  };
  template_ =
      std::make_unique<Process>(sandbox_, sandbox_.init(), "template", allowance_,
                                Process::Handlers{on_placed, std::bind_front(&ForkSource::receive, this),
                                                  std::bind_front(&ForkSource::template_gone, this)});
}

void ForkSource::prepare(const Loan& loan) {
  discard_spare();  // it would lack what the template is about to import
  spare_wanted_ = true;
  preparing_ = loan;
  preparing_since_ = now();
  template_->allow(loan.allowance);
  template_->send(
      runner::Prepare{verdict_.mode == ForkMode::Snapshot, variables_for_imports(loan.allowance)});
  prepare_deadline_.after(sandbox_.config().start_timeout, [this] {
    template_->abort({ErrorCode::Timeout, "the template was not prepared within `start_timeout`"});
  });
}

void ForkSource::receive(const runner::FromRunner& message) {
  if (!preparing_ || template_->ending()) {
    return;
  }
  if (const auto* done = std::get_if<runner::Prepared>(&message)) {
    prepared(done->modules);
  } else if (const auto* unsafe = std::get_if<runner::Unsafe>(&message)) {
    // A first snapshot may have downloaded its weights, and a downloader leaves threads that the next will
    // not.
    if (verdict_.mode == ForkMode::Snapshot && !std::exchange(snapshot_retried_, true)) {
      end_template();
    } else {
      step_down(unsafe->reason);
    }
  }
}

void ForkSource::prepared(int modules) {
  // New rules do not close what is open, and the runner's own check is only the tenant's word.
  template_->allow(allowance_);
  if (has_open(template_->pid(), preparing_->allowance.devices)) {
    step_down("the template kept a GPU open");
    return;
  }
  if (template_->ending()) {
    return;
  }
  prepare_deadline_.cancel();
  preparing_.reset();
  ++preparations_;
  modules_ = modules;
  time_preparing_ += now() - preparing_since_;
  advance();
}

void ForkSource::step_down(const std::string& reason) {
  verdict_ = {verdict_.mode == ForkMode::Snapshot ? ForkMode::Imports : ForkMode::Never,
              reason.substr(0, kMaxReasonBytes)};
  fork_failures_ = 0;
  log::if_failed(replace_file(sandbox_.config().fork_verdict, to_json(verdict_), 0600));
  sandbox_.log().add(
      "template", LogStream::Stoker,
      fmt::format("{}: {}",
                  verdict_.mode == ForkMode::Never ? "replicas will start fresh, not by forking"
                                                   : "the snapshot cannot be used",
                  verdict_.reason));
  if (template_) {
    end_template();
  }
  on_change_();
}

void ForkSource::template_gone(const ProcessEnd& end) {
  const bool was_first_preparation = preparations_ == 0;
  const bool was_preparing = preparing_.has_value();
  template_.reset();
  preparing_.reset();
  to_prepare_.reset();
  prepare_deadline_.cancel();
  discard_spare();
  for (Waiter& waiter : waiters_) {
    waiter.tier = Tier::Fresh;
  }

  if (ending_on_purpose_) {
    loss_ = verdict_.reason.empty() ? "the template was stopped; the next start makes a new one" : "";
  } else {
    const std::string cause(
        cut(explain_end(end, sandbox_.config(), allowance_.limits.memory_cap, !was_preparing).message, '\n')
            .first);
    loss_ = fmt::format("the template ended, and the next start makes a new one: {}", cause);
    if (was_first_preparation) {
      // The user's own exception would only be raised again. After any other end, a fresh start may do
      // better.
      for (Waiter& waiter : std::exchange(waiters_, {})) {
        waiter.request.done({.failure = end.raised.empty() ? std::nullopt : std::optional(end)});
      }
    } else if (was_preparing && has_failed_too_often()) {
      step_down(fmt::format("the template ended while importing: {}", cause));
    }
  }
  advance();
}

std::unique_ptr<Process> ForkSource::fork_spare() {
  Allowance idle = allowance_;
  idle.limits.cpu_weight = kSpareWeight;
  const auto on_message = [this](const runner::FromRunner& message) {
    spare_stands_by_ = spare_stands_by_ || std::holds_alternative<runner::StandingBy>(message);
    on_change_();
  };
  const auto on_gone = [this](const ProcessEnd&) {
    spare_.reset();
    on_change_();
  };
  // These run only while it is the spare: whoever takes it hands it over at once.
  return std::make_unique<Process>(
      sandbox_, template_->channel(), "template", idle,
      Process::Handlers{[this] { spare_->send(runner::StandBy{}); }, on_message, on_gone});
}

void ForkSource::discard_spare() {
  if (!spare_) {
    return;
  }
  const auto discarded = discarded_.insert(discarded_.end(), std::move(spare_));
  (*discarded)->kill();
  (*discarded)
      ->hand_over(
          "template", allowance_,
          {[] {}, [](const auto&) {}, [this, discarded](const auto&) { discarded_.erase(discarded); }});
}

}  // namespace stoker
