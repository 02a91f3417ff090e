#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "shim/cuda_api.h"
#include "shim/ledger.h"
#include "shim/limits.h"
#include "shim/system.h"

namespace stoker::shim {

constexpr int kMaxDevices = 64;  // that a process sees; any more are looked up each time

// The replica that this process belongs to. It is found at the first use of the GPU, because a forked replica
// learns who it is only after the fork. A `gpu` is a line of its limits, which stays the same when it moves.
class Share {
 public:
  // Null if the process is under no cap. If it should be but the caps cannot be read, they are all zero.
  static Share* find();

  // A device that the limits do not name counts as their first: that may be the GPU that it moved from.
  int gpu_of(Device device);
  int gpu_named(const char* uuid);  // -1 if they do not name it

  // Reads the limits again, which the agent replaces when it moves the replica.
  void refresh();
  void refresh_if_stale(Time time);

  std::uint64_t memory(int gpu) const { return memory_[gpu]; }
  std::uint64_t compute(int gpu) const { return compute_[gpu]; }  // zero unless it is capped
  bool caps_compute() const { return caps_compute_; }
  PathText turns(int gpu);

  bool reserve(int gpu, std::uint64_t bytes);
  std::uint64_t used(int gpu) { return usable() ? ledger_.used(gpu) : 0; }
  bool usable() const { return state_ == State::Capped; }
  Ledger& ledger() { return ledger_; }

 private:
  enum class State : std::uint8_t { Unknown, Uncapped, Capped, Unreadable };

  State attach();
  bool read_limits();

  std::atomic<State> state_ = State::Unknown;
  Mutex mutex_;
  PathText folder_{};
  Limits limits_;
  Ledger ledger_;
  std::atomic<Time> read_at_{};
  std::atomic<bool> caps_compute_ = false;
  std::atomic<bool> warned_ = false;
  std::array<std::atomic<std::uint64_t>, kMaxGpus> memory_{};
  std::array<std::atomic<std::uint64_t>, kMaxGpus> compute_{};
  std::array<std::atomic<int>, kMaxDevices> gpus_from_one_{};
};

// Some memory on one GPU that the ledger counts. Only for a process that has a share.
struct Charge {
  // False, and unchanged, if the cap does not allow it.
  bool grow_to(std::uint64_t wanted);

  // To what the driver really holds, even past the cap.
  void settle(std::uint64_t real);

  int gpu = 0;
  std::uint64_t bytes = 0;
};

}  // namespace stoker::shim
