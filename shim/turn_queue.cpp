#include "shim/turn_queue.h"

#include <unistd.h>

#include <algorithm>

#include "shim/byte_locks.h"

namespace stoker::shim {
namespace {

// Each epoch has its own range of offsets, and only the latest ranges are looked at.
constexpr Duration kEpoch = 100ms;
constexpr std::int64_t kEpochs = std::int64_t{1} << 30;
constexpr std::int64_t kRange = std::int64_t{1} << 32;

std::int64_t offset_of(Time drawn, std::int64_t epoch) {
  const std::int64_t within = (drawn - epoch * kEpoch) / 1us + kRange / 2;
  return epoch % kEpochs * kRange + std::clamp<std::int64_t>(within, 0, kRange - 1);
}

}  // namespace

void TurnQueue::open(const PathText& path) {
  if (path == path_) {
    return;
  }
  if (file_ >= 0) {
    close(file_);
  }
  path_ = path;
  posted_.reset();
  file_ = ::open(path.data(), O_RDONLY | O_CLOEXEC);
  if (file_ < 0 && path[0] != '\0') {
    warn("cannot read %s, so this process may get less than its share of a busy GPU; make it an empty file",
         path.data());
  }
}

void TurnQueue::post(std::optional<std::int64_t> offset) {
  if (file_ < 0 || offset == posted_) {
    return;
  }
  if (offset) {
    mark_byte(file_, *offset, F_RDLCK);
  }
  if (posted_) {
    mark_byte(file_, *posted_, F_UNLCK);
  }
  posted_ = offset;
}

void TurnQueue::draw(Time time) {
  drawn_ = time;
  post(offset_of(drawn_, time / kEpoch));
}

void TurnQueue::renew(Time time) {
  if (posted_) {
    post(offset_of(drawn_, time / kEpoch));
  }
}

void TurnQueue::leave() {
  post(std::nullopt);
}

// From the earliest epoch to the latest, so that a ticket which is renewed meanwhile is still seen.
bool TurnQueue::any_drawn_before(Time end, Time time) const {
  for (std::int64_t epoch = time / kEpoch - 1; file_ >= 0 && epoch <= time / kEpoch + 1; ++epoch) {
    const std::int64_t first = offset_of(time - kPatience, epoch);
    if (marker_of(file_, first, offset_of(end, epoch) - first)) {
      return true;
    }
  }
  return false;
}

bool TurnQueue::is_first(Time time) const {
  return !any_drawn_before(drawn_, time);
}

bool TurnQueue::is_alone(Time time) const {
  return !any_drawn_before(time + kEpoch, time);
}

}  // namespace stoker::shim
