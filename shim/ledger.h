#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "shim/limits.h"
#include "shim/system.h"

namespace stoker::shim {

// What a replica's processes have used of its GPUs, in a file that they all map. A file of zeros is an empty
// ledger. Each process writes only its own row, which counts for as long as it has that row's byte locked. So
// no process waits for another, and one may be killed between any two instructions.
class Ledger {
 public:
  static constexpr int kMaxProcesses = 1024;

  struct Holder {
    pid_t pid;
    std::uint64_t bytes;
  };

  bool open(const char* path);  // sets errno

  // All or nothing, so that the sum never passes `cap`.
  bool reserve(int gpu, std::uint64_t bytes, std::uint64_t cap);
  void add(int gpu, std::uint64_t bytes);  // that the driver has taken already
  void release(int gpu, std::uint64_t bytes);

  std::uint64_t used(int gpu);
  std::optional<Holder> holder(int gpu, int row) const;

  // GPU time is paid for by waiting. This is when all that was used will have been paid for.
  Time paid_until(int gpu) const;
  void pay(int gpu, Duration price, Time earliest, Time latest);

 private:
  struct Row;
  struct Contents;

  bool join();
  int rows_in_use() const;
  bool forget_the_dead(int gpu);

  Mutex mutex_;
  int file_ = -1;
  Contents* contents_ = nullptr;
  std::atomic<int> own_ = -1;
};

}  // namespace stoker::shim
