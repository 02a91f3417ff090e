#include "shim/lane.h"

#include <algorithm>
#include <utility>

namespace stoker::shim {
namespace {

constexpr Duration kBatchTime = 8ms;
constexpr int kLargestBatch = 128;
constexpr Duration kShortestNap = 10us;
constexpr Duration kUsualNap = 500us;
constexpr Duration kLongestWait = 1s;  // the batch may be waiting for a later launch
constexpr Duration kDisuse = 200ms;

bool is_per_thread(Stream stream) {
  return stream == or_per_thread(nullptr);
}

bool is_pending(Event event) {
  return event != nullptr && REAL(cuEventQuery)(event) == Status::NotReady;
}

}  // namespace

Lane::Lane(Stream stream, Place place, int gpu) : stream_(stream), context_(place.context), gpu_(gpu) {}

bool Lane::is_for(Stream stream, Context current) const {
  return stream == stream_ && (!is_default(stream) || current == context_) &&
         (!is_per_thread(stream) || thread_ == pthread_self());
}

bool Lane::record(Event& event) {
  if (event == nullptr) {
    const InContext inside(context_);
    const RelaxedCapture relaxed;
    REAL(cuEventCreate)(&event, kUntimedEvent);
  }
  return event != nullptr && ok(REAL(cuEventRecord)(event, stream_));
}

void Lane::wait_for_room(Lock& lock) {
  if (batches_queued_ < 2) {
    return;
  }
  const Time start = now();
  const RelaxedCapture relaxed;
  // The GPU runs dry if the nap outlasts the next batch, which may be one short graph.
  const Duration nap = std::clamp(batch_took_ / 4, kShortestNap, kUsualNap);
  while (batches_queued_ == 2 && is_pending(batch_ends_[0]) && now() - start < kLongestWait) {
    lock.pause_for(std::clamp((now() - start) / 4, nap, kBatchTime / 2));
  }
  if (batches_queued_ < 2) {
    return;  // another thread got there first
  }
  batches_queued_ = 1;
  const Duration took = std::max(std::exchange(busy_for_, {}), now() - start);
  batch_took_ = took;
  if (took > 2 * kBatchTime) {
    batch_size_ = std::max(static_cast<int>(batch_size_ * kBatchTime / took), 1);
  } else if (took < kBatchTime * 3 / 4) {
    batch_size_ = std::min(batch_size_ * 2, kLargestBatch);
  }
}

void Lane::launched(Work work, bool during_capture) {
  if (stream_ == nullptr) {
    return;
  }
  pending_ = true;
  fresh_ = true;
  has_tail_ = (during_capture || is_per_thread(stream_)) && record(tail_);
  ++launches_;
  // A graph may be of any length, whatever came before it.
  if ((launches_ >= batch_size_ || work == Work::Graph) && batches_queued_ < 2) {
    launches_ = 0;
    std::swap(batch_ends_[0], batch_ends_[1]);
    batches_queued_ = record(batch_ends_[1]) ? batches_queued_ + 1 : 0;
  }
}

bool Lane::look(Time time, Duration elapsed, bool during_capture, Context& current) {
  if (std::exchange(fresh_, false) || has_work()) {
    last_used_ = time;
  }
  if (!has_work() || (stream_ == nullptr && !pending_)) {
    return false;
  }
  if (current != context_) {
    current = context_;
    REAL(cuCtxSetCurrent)(current);
  }
  if (has_tail_) {
    pending_ = launching > 0 || is_pending(tail_);
  } else if (during_capture || stream_ == nullptr || is_per_thread(stream_)) {
    // Any stream may have joined the capture, and asking it would invalidate that.
    pending_ = launching > 0 || is_pending(batch_ends_[1]);
  } else {
    pending_ = REAL(cuStreamQuery)(stream_) == Status::NotReady;
  }
  busy_for_ += pending_ ? elapsed : Duration{};
  return pending_;
}

bool Lane::is_disused(Time time) const {
  return users == 0 && !pending_ && (stream_ == nullptr || time - last_used_ > kDisuse);
}

void Lane::outlive_stream() {
  has_tail_ = pending_ && !is_capturing(stream_) && record(tail_);
  stream_ = nullptr;
}

void Lane::close() {
  for (Event* event : {&batch_ends_[0], &batch_ends_[1], &tail_}) {
    if (*event != nullptr) {
      const InContext inside(context_);
      const RelaxedCapture relaxed;
      REAL(cuEventDestroy_v2)(std::exchange(*event, nullptr));
    }
  }
  stream_ = nullptr;
  batches_queued_ = 0;
  pending_ = false;
}

}  // namespace stoker::shim
