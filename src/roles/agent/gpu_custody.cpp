#include "roles/agent/gpu_custody.h"

#include <algorithm>

#include "platform/os/clock.h"
#include "platform/os/log.h"

namespace stoker {
namespace {

constexpr std::string_view kRemedy = "Look in `dmesg` on its node, and reset or replace the GPU";

void add_time(std::vector<Phase>& phases, const std::string& name, Duration time) {
  if (const auto phase = std::ranges::find(phases, name, &Phase::name); phase != phases.end()) {
    phase->duration += time;
  } else {
    phases.push_back({name, time});
  }
}

}  // namespace

GpuCustody::GpuCustody(EventLoop& loop, GpuDriver& driver, GpuHealth& health, const Gpu& gpu, Path traces,
                       CustodyLimits limits)
    : driver_(driver),
      health_(health),
      limits_(limits),
      uuid_(gpu.uuid),
      mig_mode_(gpu.mig_mode),
      leftovers_(std::move(traces)),
      idle_(loop) {}

void GpuCustody::begin() {
  begun_ = true;
  advance();
}

void GpuCustody::expect(ReplicaId replica) {
  expected_.insert(replica);
}

void GpuCustody::admit(ReplicaId replica, TenantId tenant, Device device, Done done) {
  expected_.erase(replica);
  waiters_.push_back({replica, tenant, std::move(device), std::move(done), now()});
  advance();
}

void GpuCustody::hold(ReplicaId replica, TenantId tenant, const std::optional<Slice>& slice) {
  holders_[replica] = slice;
  log::if_failed(leftovers_.enter(replica, tenant, slice));
}

void GpuCustody::leave(ReplicaId replica) {
  expected_.erase(replica);
  std::erase_if(waiters_, [&](const Waiter& waiter) { return waiter.replica == replica; });
  holders_.erase(replica);
  leftovers_.leave(replica);
  advance();
}

void GpuCustody::diagnose_soon() {
  diagnostic_due_ = {};
  rest({});
}

void GpuCustody::set_has_strangers(bool has) {
  if (std::exchange(has_strangers_, has) && !has) {
    rest(limits_.idle);
  }
}

std::optional<GpuCustody::Chore> GpuCustody::needed_by(const Waiter& waiter) const {
  if (health_.awaits_diagnostic(uuid_)) {
    return Chore::Diagnostic;
  }
  if (leftovers_.of_others_in(waiter.device.slice, waiter.tenant)) {
    return Chore::Scrub;
  }
  return std::nullopt;
}

bool GpuCustody::first_needs(Chore chore, const Device& device) const {
  return !waiters_.empty() && waiters_.front().device.uuid == device.uuid &&
         needed_by(waiters_.front()) == chore;
}

// A waiter's callback may come back in here, so each turn of the loop looks at everything again.
void GpuCustody::advance() {
  while (!waiters_.empty()) {
    if (const std::optional<std::string> refusal = health_.refusal(uuid_)) {
      turn_first_away({ErrorCode::Unavailable, *refusal});
    } else if (errand_) {
      if (!first_needs(errand_->chore, errand_->device)) {
        errand_->work.reset();
      }
      return;
    } else if (const std::optional<Chore> chore = needed_by(waiters_.front())) {
      run(*chore, waiters_.front().device);
    } else {
      let_first_on();
    }
  }
  if (errand_ && health_.refusal(uuid_)) {
    errand_->work.reset();
  }
  rest(health_.awaits_diagnostic(uuid_) ? Duration{} : limits_.idle);
}

void GpuCustody::let_first_on() {
  const Waiter& first = waiters_.front();
  if (const Result<> noted = leftovers_.enter(first.replica, first.tenant, first.device.slice); !noted) {
    turn_first_away({ErrorCode::Internal, fmt::format("the node cannot note who uses its GPU: {}. Run "
                                                      "`stoker doctor` there",
                                                      noted.error().message)});
    return;
  }
  Waiter waiter = std::move(waiters_.front());
  waiters_.pop_front();
  holders_[waiter.replica] = waiter.device.slice;
  waiter.done(std::move(waiter.phases));
}

void GpuCustody::turn_first_away(Error error) {
  Done done = std::move(waiters_.front().done);
  waiters_.pop_front();
  done(Failure(std::move(error)));
}

bool GpuCustody::is_quiet() const {
  const bool only_slices_held =
      std::ranges::all_of(holders_, [](const auto& held) { return held.second.has_value(); });
  return begun_ && !errand_ && waiters_.empty() && expected_.empty() && only_slices_held &&
         !health_.refusal(uuid_);
}

void GpuCustody::rest(Duration pause) {
  if (is_quiet()) {
    idle_.after(pause, [this] { use_idle_time(); });
  } else {
    idle_.cancel();
  }
}

void GpuCustody::use_idle_time() {
  if (!is_quiet()) {
    return;
  }
  rest(diagnostic_due_ > now() ? diagnostic_due_ - now() : limits_.diagnostic_period);
  if (mig_mode_ != MigMode::On && holders_.empty()) {
    tend({uuid_});
    return;
  }
  driver_.list_slices(uuid_, [this](const Result<std::vector<CutSlice>>& slices) {
    for (const CutSlice& cut : slices.value_or(std::vector<CutSlice>())) {
      const bool held = std::ranges::any_of(
          holders_, [&](const auto& holder) { return overlap(holder.second, cut.slice); });
      if (is_quiet() && !held && !cut.uuid.empty() && cut.processes.empty()) {
        tend({cut.uuid, cut.slice});
      }
    }
  });
}

// A scrub takes all the free memory for a moment, which could fail a program that is not ours.
void GpuCustody::tend(const Device& device) {
  const bool may_scrub = !health_.awaits_diagnostic(uuid_) && !has_strangers_ && now() >= scrub_ahead_from_;
  if (may_scrub && leftovers_.any_in(device.slice)) {
    run(Chore::Scrub, device);
  } else if (health_.awaits_diagnostic(uuid_) || now() >= diagnostic_due_) {
    run(Chore::Diagnostic, device);
  }
}

void GpuCustody::run(Chore chore, const Device& device) {
  errand_ = {chore, device, now()};
  if (chore == Chore::Diagnostic) {
    errand_->work = driver_.diagnose(device.uuid, [this](const Result<>& result) { ended(result); });
    return;
  }
  leftovers_.scrub_began();
  errand_->work = driver_.scrub(device.uuid, [this](const Result<Bytes>& scrubbed) {
    if (scrubbed && *scrubbed == Bytes{}) {
      ended(fail(ErrorCode::Conflict, "none of its memory could be allocated"));
    } else {
      ended(scrubbed ? Result<>() : Failure(scrubbed.error()));
    }
  });
}

void GpuCustody::ended(const Result<>& result) {
  const Errand errand = std::exchange(errand_, std::nullopt).value();
  const bool cancelled = errand.work == nullptr;
  const char* const name = errand.chore == Chore::Scrub ? "scrub" : "diagnostic";
  for (Waiter& waiter : waiters_) {
    add_time(waiter.phases, cancelled ? "handover" : name, now() - std::exchange(waiter.since, now()));
  }
  const bool awaited = first_needs(errand.chore, errand.device);
  if (!result && result.error().code == ErrorCode::Internal) {
    last_diagnostic_ = errand.chore == Chore::Diagnostic ? now() : last_diagnostic_;
    health_.raise(uuid_, fmt::format("it failed its {}: {}", name, result.error().message), kRemedy);
  } else if (errand.chore == Chore::Scrub && result) {
    leftovers_.scrub_succeeded(errand.device.slice);
    last_scrub_ = now() - errand.began;
  } else if (errand.chore == Chore::Scrub && !cancelled) {
    scrub_failed(result.error(), awaited);
  } else if (!cancelled) {
    diagnosed(result);
  }
  advance();
}

void GpuCustody::diagnosed(const Result<>& result) {
  const bool timed_out = !result && result.error().code == ErrorCode::Timeout;
  // A machine that was paused, or a driver that was busy with another GPU, makes a sound one late too.
  diagnostic_was_late_ = timed_out && !diagnostic_was_late_;
  if (diagnostic_was_late_) {
    log::warning("GPU {} will be diagnosed again: {}", uuid_, result.error().message);
    return;
  }
  diagnostic_due_ = now() + limits_.diagnostic_period;
  if (result) {
    last_diagnostic_ = now();
    diagnostic_trouble_.clear();
    health_.passed_diagnostic(uuid_);
    return;
  }
  const std::string& cause = result.error().message;
  if (timed_out) {
    last_diagnostic_ = now();
    health_.raise(uuid_, fmt::format("it failed its diagnostic twice: {}", cause), kRemedy);
  } else if (!expected_.empty() && waiters_.empty()) {
    return;  // the driver ended it to make room for a slice
  } else if (health_.awaits_diagnostic(uuid_)) {
    health_.raise(uuid_, fmt::format("it was released, but could not be diagnosed: {}", cause), kRemedy);
  } else if (std::exchange(diagnostic_trouble_, cause) != cause) {
    log::warning("GPU {} could not be diagnosed: {}", uuid_, cause);
  }
}

void GpuCustody::scrub_failed(const Error& error, bool awaited) {
  if (!awaited) {
    scrub_ahead_from_ = now() + limits_.diagnostic_period;
    diagnostic_due_ = {};
    log::warning("GPU {} could not be scrubbed ahead of need: {}", uuid_, error.message);
    return;
  }
  if (++waiters_.front().failed_scrubs < limits_.scrub_tries) {
    return;
  }
  const std::string cause =
      fmt::format("what another tenant left in its memory could not be overwritten: {}", error.message);
  // A GPU that is only busy is sound, and a quarantine would evict neighbours that are doing well.
  if (error.code == ErrorCode::Timeout || (error.code != ErrorCode::Conflict && holders_.empty())) {
    health_.raise(uuid_, cause, kRemedy);
  } else {
    turn_first_away({ErrorCode::Conflict,
                     fmt::format("it could not have GPU {}, since {}. See what else uses it with `stoker gpu "
                                 "get`, and try again",
                                 uuid_, cause)});
  }
}

}  // namespace stoker
