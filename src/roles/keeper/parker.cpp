#include "roles/keeper/parker.h"

#include <algorithm>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/gpu/checkpoint.h"
#include "platform/os/clock.h"
#include "roles/keeper/process_table.h"

namespace stoker {
namespace {

// A step in the driver gets this, and a second more for each so many bytes.
constexpr Duration kDriverPatience = 30s;
constexpr Bytes kSlowestCopy = mebibytes(512);
constexpr Duration kFreezePatience = 10s;
// So that saving never takes the last of the machine's memory.
constexpr Bytes kMemoryLeftFree = mebibytes(256);

Allowance with_room(Allowance allowance, Bytes room) {
  allowance.limits.memory_cap += room;
  return allowance;
}

// Empty if it has no real one.
Result<std::string> gpu_of(const Allocation& allocation, const Allowance& allowance) {
  if (allowance.devices.empty()) {
    return std::string();
  }
  if (allocation.gpus.size() != 1 || allocation.gpus.front().slice) {
    return fail(ErrorCode::InvalidInput, "the driver cannot save a slice, or several GPUs. Turn `park` off");
  }
  return allocation.gpus.front().uuid;
}

}  // namespace

Parker::Parker(Sandbox& sandbox, Process& process, Handlers handlers)
    : sandbox_(sandbox),
      process_(process),
      handlers_(std::move(handlers)),
      deadline_(sandbox.loop()),
      next_look_(sandbox.loop()) {}

void Parker::take(Step step) {
  if (const Result<> taken = (this->*step)(); !taken) {
    fail_with(taken.error());
  }
}

void Parker::fail_with(const Error& error) {
  abandon();
  handlers_.on_failed(error.message);
}

// What it still has open would reach a GPU that may now be another tenant's.
bool Parker::abandon() {
  const bool may_run = !helper_ && saved_.empty() && !gave_up_gpu_;
  helper_.reset();
  deadline_.cancel();
  next_look_.cancel();
  return may_run;
}

void Parker::end_phase(const char* name) {
  const Time time = now();
  phases_.push_back({name, time - std::exchange(step_began_, time)});
}

Result<> Parker::ask_driver(std::vector<std::string> arguments, const std::vector<pid_t>& pids, Step next) {
  const auto on_end = [this, next](const Result<>& result) {
    helper_.reset();
    deadline_.cancel();
    if (result) {
      take(next);
    } else {
      const Result<> fits = check_fits();
      fail_with(fits ? result.error() : fits.error());
    }
  };
  helper_ = TRY(CheckpointHelper::start(sandbox_.loop(), std::move(arguments), pids,
                                        {std::bind_front(&Parker::hear, this), on_end}));
  allow_time_for({});
  return {};
}

void Parker::hear(std::string_view word, std::string_view value) {
  if (word == checkpoint::kMeasured) {
    size_ = Bytes{parse_integer(value).value_or(0)};
    allow_time_for(size_);
  } else if (word == checkpoint::kSaved) {
    saved_.push_back(static_cast<pid_t>(parse_integer(value).value_or(0)));
  } else if (word == checkpoint::kPersistent) {
    persistent_ = true;
  } else if (word == checkpoint::kLoaded) {
    end_phase("driver");
    allow_time_for(size_);
  }
}

// Past `start_timeout`, a new replica would have served sooner.
void Parker::allow_time_for(Bytes size) {
  const Duration scaled = kDriverPatience + std::chrono::seconds(size.value / kSlowestCopy.value);
  const Duration limit = std::min(scaled, sandbox_.config().start_timeout);
  deadline_.after(limit, [this, limit, scaled] {
    fail_with(
        {ErrorCode::Timeout,
         fmt::format("the driver did not answer within {}. Look in the node's `dmesg`, {}or turn `park` off",
                     to_text(limit), limit < scaled ? "raise `start_timeout`, " : "")});
  });
}

void Parker::park(const Allocation& held, Allowance awake, Bytes room) {
  const Result<std::string> gpu = gpu_of(held, awake);
  if (!gpu) {
    fail_with(gpu.error());
    return;
  }
  gpu_ = *gpu;
  before_ = std::move(awake);
  room_ = room;
  size_ = {};
  persistent_ = false;
  kills_before_ = process_.cgroup().out_of_memory_kills();
  take(gpu_.empty() ? &Parker::freeze : &Parker::save);
}

// The driver copies into the processes' own memory, so their limit rises first.
Result<> Parker::save() {
  const Cgroup& cgroup = process_.cgroup();
  TRY(cgroup.check_can_freeze());
  TRY(process_.try_to_allow(with_room(before_, room_)));
  TRY(cgroup.keep_from_swap());
  free_memory_ = std::max(cgroup.memory_to_be_had() - kMemoryLeftFree, Bytes{});
  return ask_driver({"save", gpu_, std::to_string(std::min(room_, free_memory_).value)}, cgroup.processes(),
                    &Parker::freeze);
}

// The helper knows only the lower of the two limits.
Result<> Parker::check_fits() const {
  if (size_ > room_) {
    return fail(ErrorCode::TooLarge,
                "it has {} on its GPU, and only {} of host memory was reserved for that. Try again, or turn "
                "`park` off",
                to_rough_text(size_), to_rough_text(room_));
  }
  if (size_ > free_memory_) {
    return fail(ErrorCode::TooLarge,
                "it has {} on its GPU, and the node has only {} of host memory to spare. Free some there, or "
                "give each workload the `memory` that it uses",
                to_rough_text(size_), to_rough_text(free_memory_));
  }
  return {};
}

// With no GPU to hand on, nothing depends on the moment at which the last thread stops.
Result<> Parker::freeze() {
  TRY(process_.cgroup().freeze());
  step_began_ = now();
  return gpu_.empty() ? report_parked() : await_frozen();
}

// It polls, since cgroup v1 has no event for this.
Result<> Parker::await_frozen() {
  if (process_.cgroup().frozen()) {
    // A process may have come to the GPU while the others were being saved.
    return ask_driver({"check", gpu_}, process_.cgroup().processes(), &Parker::give_up_gpu);
  }
  const Duration waited = now() - step_began_;
  if (waited > kFreezePatience) {
    return fail(
        ErrorCode::Timeout,
        "its processes did not freeze within {}. Look for a stuck disk or driver in the node's `dmesg`",
        to_text(kFreezePatience));
  }
  next_look_.after(std::max<Duration>(waited / 8, 1ms), [this] { take(&Parker::await_frozen); });
  return {};
}

Result<> Parker::give_up_gpu() {
  Allowance parked = with_room(before_, room_);
  parked.devices.clear();
  gave_up_gpu_ = true;
  TRY(process_.try_to_allow(std::move(parked)));
  return report_parked();
}

Result<> Parker::report_parked() {
  handlers_.on_parked(std::max(process_.cgroup().memory_used(), size_));
  return {};
}

void Parker::resume(const Allocation& granted, Allowance awake) {
  step_began_ = now();
  const Result<std::string> gpu = gpu_of(granted, awake);
  if (!gpu) {
    fail_with(gpu.error());
    return;
  }
  next_gpu_ = *gpu;
  awake_ = std::move(awake);
  take(&Parker::thaw);
}

Result<> Parker::thaw() {
  TRY(check_whole());
  if (gpu_ != next_gpu_) {
    TRY(check_can_move());
  }
  TRY(process_.try_to_allow(gpu_.empty() ? awake_ : with_room(awake_, room_)));
  gave_up_gpu_ = false;
  // A thread of each process does its restore.
  TRY(process_.cgroup().thaw());
  end_phase("thaw");
  if (saved_.empty()) {
    return finish_resuming();
  }
  return ask_driver({persistent_ ? "restore-persistent" : "restore", gpu_, next_gpu_}, saved_,
                    &Parker::finish_resuming);
}

// On cgroup v1 a frozen process does not die of SIGKILL until it is thawed, and the kernel frees memory by
// killing one process and not the whole cgroup. A child that is merely gone may have ended as it was frozen.
Result<> Parker::check_whole() const {
  const bool starved = process_.cgroup().out_of_memory_kills() > kills_before_;
  const std::vector<pid_t> present = process_.cgroup().processes();
  const auto is_gone = [&](pid_t pid) { return std::ranges::count(present, pid) == 0; };
  if (starved || is_gone(process_.pid()) || std::ranges::any_of(saved_, is_gone) ||
      std::ranges::any_of(present, is_being_killed)) {
    return fail(ErrorCode::Unavailable,
                "a process of it was killed while it was parked. See whether the node's `dmesg` says that it "
                "ran out of memory");
  }
  return {};
}

// New device rules do not close what is open, and the old GPU may now be another tenant's.
Result<> Parker::check_can_move() const {
  std::vector<DeviceNode> left = before_.devices;
  std::erase_if(left,
                [&](const DeviceNode& device) { return std::ranges::count(awake_.devices, device) > 0; });
  for (const pid_t pid : process_.cgroup().processes()) {
    if (has_open(pid, left)) {
      return fail(ErrorCode::Conflict,
                  "process {} keeps its old GPU open, so it cannot move to another. Have it shut NVML down "
                  "after use, or turn `park` off",
                  pid);
    }
  }
  return {};
}

Result<> Parker::finish_resuming() {
  if (!saved_.empty()) {
    end_phase("restore");
    saved_.clear();
    // On cgroup v2, a limit below what is in use kills.
    if (const Bytes used = process_.cgroup().memory_used(); used > awake_.limits.memory_cap) {
      return fail(ErrorCode::TooLarge, "it then held {} of host memory, over its limit of {}. Raise `memory`",
                  to_rough_text(used), to_rough_text(awake_.limits.memory_cap));
    }
  }
  if (!gpu_.empty()) {
    TRY(process_.try_to_allow(awake_));
  }
  handlers_.on_resumed(std::exchange(phases_, {}));
  return {};
}

}  // namespace stoker
