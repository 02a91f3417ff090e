#pragma once

#include <pthread.h>

#include <array>

#include "shim/driver.h"
#include "shim/system.h"

namespace stoker::shim {

enum class Work : std::uint8_t { Kernel, Graph };

// A stream that has lately been launched on. Its launches go in batches of a few milliseconds, each followed
// by an event, and at most two batches are on the GPU. So a launch seldom costs a call to the driver, the GPU
// does not run dry, and what is queued ends soon after a turn does. The pacer's lock guards it.
class Lane {
 public:
  Lane(Stream stream, Place place, int gpu);

  int gpu() const { return gpu_; }
  Stream stream() const { return stream_; }
  bool has_work() const { return pending_ || launching > 0; }  // as far as is known

  // `current` matters only for the default streams.
  bool is_for(Stream stream, Context current) const;

  // Waits for the batch before last, and lets go of the lock meanwhile.
  void wait_for_room(Lock& lock);
  void launched(Work work, bool during_capture);

  // Whether it has work that is not done. For the watching thread, whose context `current` is.
  bool look(Time time, Duration elapsed, bool during_capture, Context& current);
  bool is_disused(Time time) const;

  void outlive_stream();  // before the stream is destroyed, since its work goes on
  void close();           // before its context may be destroyed, or it is freed

  Lane* next = nullptr;
  int users = 0;
  int launching =
      0;  // of those, the ones in the driver. With CUDA_LAUNCH_BLOCKING, all the work is done there.

 private:
  bool record(Event& event);

  Stream stream_;  // null once that is gone
  Context context_;
  pthread_t thread_ = pthread_self();
  int gpu_;

  std::array<Event, 2> batch_ends_{};  // the older first
  int batches_queued_ = 0;
  int batch_size_ = 1;
  int launches_ = 0;
  Duration batch_took_{};
  Duration busy_for_{};  // since the batch size was last set

  Event tail_ = nullptr;  // for when the stream itself cannot be asked
  bool has_tail_ = false;
  bool pending_ = false;
  bool fresh_ = true;
  Time last_used_{};
};

inline bool is_default(Stream stream) {
  return reinterpret_cast<std::uintptr_t>(stream) <= kPerThreadStream;
}

}  // namespace stoker::shim
