#include "shim/ledger.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "shim/byte_locks.h"

namespace stoker::shim {
namespace {

// A figure's top bits count its row's owners, so that clearing a dead owner's cannot clear the next one's.
constexpr std::uint64_t kOneOwner = std::uint64_t{1} << 48;
constexpr std::uint64_t kBytesMask = kOneOwner - 1;

// For a process that was stopped in the middle of asking.
constexpr Duration kLongestDispute = 250ms;
constexpr Duration kLongestBackOff = 500us;

using Figure = std::atomic<std::uint64_t>;

template <typename Change>
void update(Figure& figure, Change change) {
  std::uint64_t old = figure;
  while (!figure.compare_exchange_weak(
      old, (old & ~kBytesMask) | std::min(change(old & kBytesMask), kBytesMask))) {
  }
}

void set(Figure& figure, std::uint64_t bytes) {
  update(figure, [&](std::uint64_t) { return bytes; });
}

}  // namespace

struct Ledger::Row {
  Figure asked;  // and not yet granted
  Figure held;
};

struct Ledger::Contents {
  std::atomic<std::uint64_t> arrivals;
  std::array<std::atomic<std::int64_t>, kMaxGpus> paid_until;
  std::array<std::array<Row, kMaxProcesses>, kMaxGpus> rows;
};

bool Ledger::open(const char* path) {
  const int file = ::open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) {
    return false;
  }
  // With its blocks allotted, a full disk is an error here and not a SIGBUS later.
  const bool sized = fallocate(file, 0, 0, sizeof(Contents)) == 0 ||
                     (errno == EOPNOTSUPP && ftruncate(file, sizeof(Contents)) == 0);
  void* mapped =
      sized ? mmap(nullptr, sizeof(Contents), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  if (mapped == MAP_FAILED) {
    close(file);
    return false;
  }
  file_ = file;
  contents_ = static_cast<Contents*>(mapped);
  return true;
}

// Each arrival starts at a row of its own, so that a crowd does not queue for the first.
bool Ledger::join() {
  for (int tries = 0; own_ < 0 && tries < kMaxProcesses; ++tries) {
    const auto row = static_cast<int>(contents_->arrivals++ % kMaxProcesses);
    if (mark_byte(file_, row, F_WRLCK)) {
      for (auto& rows : contents_->rows) {
        rows[row].asked = (rows[row].asked & ~kBytesMask) + kOneOwner;
        rows[row].held = (rows[row].held & ~kBytesMask) + kOneOwner;
      }
      own_ = row;
    }
  }
  if (own_ < 0) {
    warn("no GPU memory for this process: a replica may have at most %d processes that use its share",
         kMaxProcesses);
  }
  return own_ >= 0;
}

int Ledger::rows_in_use() const {
  return static_cast<int>(std::min<std::uint64_t>(contents_->arrivals, kMaxProcesses));
}

bool Ledger::forget_the_dead(int gpu) {
  bool found = false;
  for (int row = 0; row < rows_in_use(); ++row) {
    for (Figure* figure : {&contents_->rows[gpu][row].asked, &contents_->rows[gpu][row].held}) {
      std::uint64_t seen = *figure;
      if ((seen & kBytesMask) != 0 && row != own_ && !marker_of(file_, row, 1)) {
        figure->compare_exchange_strong(seen, seen & ~kBytesMask);
        found = true;
      }
    }
  }
  return found;
}

// It asks first and counts afterwards, so of two that ask at once, at least one sees the other.
bool Ledger::reserve(int gpu, std::uint64_t bytes, std::uint64_t cap) {
  const Lock lock(mutex_);
  if (bytes > cap || !join()) {
    return false;
  }
  Row& own = contents_->rows[gpu][own_];
  std::optional<Time> deadline;
  while (true) {
    set(own.asked, bytes);
    std::uint64_t asked = 0;
    std::uint64_t held = 0;
    for (int row = 0, count = rows_in_use(); row < count; ++row) {
      asked += contents_->rows[gpu][row].asked & kBytesMask;
      held += contents_->rows[gpu][row].held & kBytesMask;
    }
    const bool fits = asked + held <= cap;
    if (fits) {
      update(own.held, [&](std::uint64_t old) { return old + bytes; });
    }
    set(own.asked, 0);
    if (fits) {
      return true;
    }
    if (forget_the_dead(gpu)) {
      continue;
    }
    deadline = deadline.value_or(now() + kLongestDispute);
    if (held + bytes > cap || now() > *deadline) {
      return false;
    }
    // Only others' questions are in the way. The clock's last digits serve as a random number.
    pause_for(now() * 1021 % kLongestBackOff);
  }
}

void Ledger::add(int gpu, std::uint64_t bytes) {
  const Lock lock(mutex_);
  if (join()) {
    update(contents_->rows[gpu][own_].held, [&](std::uint64_t old) { return old + bytes; });
  }
}

void Ledger::release(int gpu, std::uint64_t bytes) {
  if (own_ >= 0) {
    update(contents_->rows[gpu][own_].held, [&](std::uint64_t old) { return excess(old, bytes); });
  }
}

std::uint64_t Ledger::used(int gpu) {
  const Lock lock(mutex_);
  forget_the_dead(gpu);
  std::uint64_t held = 0;
  for (int row = 0, count = rows_in_use(); row < count; ++row) {
    held += contents_->rows[gpu][row].held & kBytesMask;
  }
  return held;
}

std::optional<Ledger::Holder> Ledger::holder(int gpu, int row) const {
  const std::uint64_t bytes = contents_->rows[gpu][row].held & kBytesMask;
  if (bytes == 0) {
    return std::nullopt;
  }
  const std::optional<pid_t> pid = row == own_ ? getpid() : marker_of(file_, row, 1);
  return pid ? std::optional(Holder{*pid, bytes}) : std::nullopt;
}

Time Ledger::paid_until(int gpu) const {
  return Time(contents_->paid_until[gpu]);
}

void Ledger::pay(int gpu, Duration price, Time earliest, Time latest) {
  std::atomic<std::int64_t>& paid = contents_->paid_until[gpu];
  std::int64_t old = paid;
  while (!paid.compare_exchange_weak(
      old, std::min(std::clamp(Time(old), earliest, latest) + price, latest).count())) {
  }
}

}  // namespace stoker::shim
