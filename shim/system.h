#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

// What the shim has in place of libstdc++, of which it may use only headers.
namespace stoker::shim {

using namespace std::chrono_literals;

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::nanoseconds;  // since the machine started, so all its processes agree

Time now();
void pause_for(Duration duration);

// A line on standard error.
[[gnu::format(printf, 1, 2)]] void warn(const char* format, ...);

class Mutex {
 public:
  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

class Lock {
 public:
  explicit Lock(Mutex& mutex) : mutex_(mutex) { mutex_.lock(); }
  Lock(const Lock&) = delete;
  ~Lock() { mutex_.unlock(); }

  // Lets other threads in meanwhile.
  void pause_for(Duration duration) {
    mutex_.unlock();
    shim::pause_for(duration);
    mutex_.lock();
  }

 private:
  Mutex& mutex_;
};

// Null if there is no memory. Undo it with std::free.
template <typename T>
T* make(const T& value) {
  void* memory = std::malloc(sizeof(T));
  return memory == nullptr ? nullptr : new (memory) T(value);
}

// One in a new program, and one more in each child that is forked from it.
extern std::atomic<unsigned> fork_generation;

void build_once(std::atomic<unsigned>& built, void (*build)());

// The process's one T. A forked child gets a new one, since it has neither its parent's threads, nor its
// locks, nor its GPU memory, and may belong to another replica.
template <typename T>
T& per_process() {
  alignas(T) static std::byte storage[sizeof(T)];
  static std::atomic<unsigned> built;
  if (built.load(std::memory_order_acquire) != fork_generation.load(std::memory_order_relaxed)) [[unlikely]] {
    build_once(built, [] { new (storage) T(); });
  }
  return *std::launder(reinterpret_cast<T*>(storage));
}

constexpr std::uint64_t kKibibyte = 1024;
constexpr std::uint64_t kMebibyte = 1024 * kKibibyte;
constexpr std::uint64_t kTooLarge = std::uint64_t{1} << 46;  // for any GPU, and yet safe to add up

// Sizes come from the program, so these stop at kTooLarge and never wrap.
constexpr std::uint64_t times(std::uint64_t left, std::uint64_t right) {
  return right != 0 && left > kTooLarge / right ? kTooLarge : left * right;
}

constexpr std::uint64_t round_up(std::uint64_t size, std::uint64_t step) {
  return size >= kTooLarge ? kTooLarge : (size + step - 1) / step * step;
}

constexpr std::uint64_t excess(std::uint64_t size, std::uint64_t over) {
  return size > over ? size - over : 0;
}

}  // namespace stoker::shim
