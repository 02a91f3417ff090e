#include "shim/system.h"

#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <ctime>

// In glibc pthread_atfork is only a static stub for this, which musl lacks.
extern "C" [[gnu::weak]] int register_fork_handlers(void (*)(), void (*)(), void (*)(),
                                                    void*) asm("__register_atfork");

namespace stoker::shim {
namespace {

constexpr std::size_t kMaxWarning = 1024;

Mutex building;
std::atomic<bool> watches_forks;

void start_afresh() {
  building = Mutex();
  ++fork_generation;
}

}  // namespace

std::atomic<unsigned> fork_generation = 1;

Time now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

void pause_for(Duration duration) {
  const timespec time{duration / 1s, (duration % 1s).count()};
  nanosleep(&time, nullptr);
}

void warn(const char* format, ...) {
  std::array<char, kMaxWarning> text{};
  va_list values;
  va_start(values, format);
  vsnprintf(text.data(), text.size(), format, values);
  va_end(values);
  dprintf(STDERR_FILENO, "stoker: %s\n", text.data());
}

void build_once(std::atomic<unsigned>& built, void (*build)()) {
  // Before the lock is first taken, or a child might inherit it shut. Two threads may both register.
  if (!watches_forks && register_fork_handlers != nullptr) {
    register_fork_handlers(nullptr, nullptr, start_afresh, nullptr);
    watches_forks = true;
  }
  const Lock lock(building);
  if (built != fork_generation) {
    build();
    built = fork_generation.load();
  }
}

}  // namespace stoker::shim
