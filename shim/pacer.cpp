#include "shim/pacer.h"

#include <cxxabi.h>

#include <algorithm>
#include <csignal>

#include "shim/throttle.h"

namespace stoker::shim {
namespace {

constexpr Duration kLook = 1ms;
constexpr Duration kCloseLook = 250us;  // while a neighbour may be waiting for the GPU

// A longer gap between two looks means that the process was stopped, frozen or checkpointed.
constexpr Duration kLongestGap = 250ms;

// A look that takes longer than this has waited for the driver.
constexpr Duration kSlowLook = 2ms;
constexpr Duration kLongestFarewell = 1s;

struct Pacer {
  Lane* find_lane(Stream stream, Context current);
  Status add_lane(Stream stream, Lane*& lane);
  Status start_watching();
  void watch();
  Duration look(Time& last);

  Mutex mutex;
  Lane* lanes = nullptr;  // the latest used first
  std::array<Throttle, kMaxGpus> throttles;
  std::array<bool, kMaxGpus> in_use{};
  int captures = 0;
  Context watchers_context = nullptr;
  std::atomic<bool> watching = false;
  std::atomic<bool> exiting = false;
};

// The driver is dismantled as the program exits, and must not be called after that.
void stop_watching(void* /*unused*/) {
  auto& pacer = per_process<Pacer>();
  pacer.exiting = true;
  for (const Time deadline = now() + kLongestFarewell; pacer.watching && now() < deadline;) {
    pause_for(kCloseLook);
  }
}

void* run_watcher(void* pacer) {
  static_cast<Pacer*>(pacer)->watch();
  return nullptr;
}

Lane* Pacer::find_lane(Stream stream, Context current) {
  for (Lane** link = &lanes; *link != nullptr; link = &(*link)->next) {
    if (Lane* lane = *link; lane->is_for(stream, current)) {
      *link = lane->next;
      lane->next = lanes;
      lanes = lane;
      return lane;
    }
  }
  return nullptr;
}

Status Pacer::add_lane(Stream stream, Lane*& lane) {
  auto& share = per_process<Share>();
  Place place;
  if (!ok(find_place_of(stream, place))) {
    return Status::Success;  // the launch will say what is wrong
  }
  const int gpu = share.gpu_of(place.device);
  if (share.compute(gpu) == 0) {
    return Status::Success;
  }
  lane = make(Lane(stream, place, gpu));
  if (lane == nullptr) {
    return Status::OutOfMemory;
  }
  lane->next = lanes;
  lanes = lane;
  if (!in_use[gpu]) {
    in_use[gpu] = true;
    throttles[gpu].aim_at(gpu);
    throttles[gpu].rest();
  }
  return Status::Success;
}

Status Pacer::start_watching() {
  static bool stops_at_exit = false;
  if (!stops_at_exit) {
    stops_at_exit = abi::__cxa_atexit(stop_watching, nullptr, nullptr) == 0;
  }
  // The program's signals are not for our thread, which inherits this mask.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  watching = pthread_create(&thread, nullptr, run_watcher, this) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!watching) {
    warn(
        "cannot start the thread that measures this process's GPU time, so it may not launch; use fewer "
        "threads");
    return Status::OutOfMemory;
  }
  pthread_detach(thread);
  return Status::Success;
}

// It ends when the process has been idle for a while, so that an idle or parked replica has no thread of
// ours.
void Pacer::watch() {
  int mode = kRelaxedCapture;  // for good, so that nothing that this thread asks invalidates a capture
  REAL(cuThreadExchangeStreamCaptureMode)(&mode);
  Lock lock(mutex);
  watchers_context = nullptr;
  Duration nap = kLook;
  for (Time last = now(); lanes != nullptr;) {
    lock.pause_for(nap);
    if (exiting) {
      break;
    }
    per_process<Share>().refresh_if_stale(last);
    nap = look(last);
  }
  for (int gpu = 0; gpu < kMaxGpus; ++gpu) {
    throttles[gpu].rest();
  }
  watching = false;
}

// Accounts for the time since `last`, and moves that on. Returns how long to wait before the next look.
Duration Pacer::look(Time& last) {
  const Time time = now();
  const Duration elapsed = std::min(time - last, kLongestGap);
  std::array<bool, kMaxGpus> had_work{};
  std::array<bool, kMaxGpus> busy{};
  for (Lane** link = &lanes; *link != nullptr;) {
    Lane* lane = *link;
    had_work[lane->gpu()] |= lane->has_work();
    busy[lane->gpu()] |= lane->look(time, elapsed, captures > 0, watchers_context);
    if (lane->is_disused(time)) {
      *link = lane->next;
      lane->close();
      std::free(lane);
    } else {
      link = &lane->next;
    }
  }
  // A call that waits for the GPU, such as a copy to pageable memory, may shut other threads out of the
  // driver. Then every answer is that the work is done, and the wait for it is the time that the work took.
  const Duration waited = now() - time;
  const bool was_shut_out = waited > kSlowLook;
  last = was_shut_out ? time + waited : time;
  Duration nap = kLook;
  for (int gpu = 0; gpu < kMaxGpus; ++gpu) {
    if (in_use[gpu]) {
      if (was_shut_out) {
        throttles[gpu].observe(time, elapsed, had_work[gpu]);
        throttles[gpu].observe(last, std::min(waited, kLongestGap), had_work[gpu]);
      }
      throttles[gpu].observe(last, was_shut_out ? Duration{} : elapsed, busy[gpu]);
      throttles[gpu].advance(now());
      nap = throttles[gpu].is_handing_over() ? kCloseLook : nap;
    }
  }
  return nap;
}

}  // namespace

Status begin_launch(Stream stream, Lane*& lane) {
  Context current = nullptr;
  if (is_default(stream)) {
    REAL(cuCtxGetCurrent)(&current);
  }
  auto& pacer = per_process<Pacer>();
  Lock lock(pacer.mutex);
  if (pacer.exiting || (pacer.captures > 0 && is_capturing(stream))) {
    return Status::Success;
  }
  lane = pacer.find_lane(stream, current);
  if (const Status status = lane == nullptr ? pacer.add_lane(stream, lane) : Status::Success;
      lane == nullptr) {
    return status;
  }
  if (const Status status = pacer.watching ? Status::Success : pacer.start_watching(); !ok(status)) {
    return status;
  }
  ++lane->users;
  lane->wait_for_room(lock);
  pacer.throttles[lane->gpu()].admit(lock);
  ++lane->launching;
  return Status::Success;
}

void end_launch(Lane& lane, Work work) {
  auto& pacer = per_process<Pacer>();
  const Lock lock(pacer.mutex);
  if (pacer.captures == 0 || !is_capturing(lane.stream())) {
    lane.launched(work, pacer.captures > 0);
  }
  pacer.throttles[lane.gpu()].launched();
  --lane.launching;
  --lane.users;
}

void announce_capture() {
  auto& pacer = per_process<Pacer>();
  const Lock lock(pacer.mutex);
  ++pacer.captures;
}

void withdraw_capture() {
  auto& pacer = per_process<Pacer>();
  const Lock lock(pacer.mutex);
  pacer.captures = std::max(pacer.captures - 1, 0);
}

bool any_capture() {
  auto& pacer = per_process<Pacer>();
  const Lock lock(pacer.mutex);
  return pacer.captures > 0;
}

void before_destroying(Stream stream) {
  auto& pacer = per_process<Pacer>();
  const Lock lock(pacer.mutex);
  if (Lane* lane = is_default(stream) ? nullptr : pacer.find_lane(stream, nullptr); lane != nullptr) {
    lane->outlive_stream();
  }
}

void before_destroying_context() {
  auto& pacer = per_process<Pacer>();
  const Lock lock(pacer.mutex);
  pacer.watchers_context = nullptr;  // a later context may have the same handle
  for (Lane* lane = pacer.lanes; lane != nullptr; lane = lane->next) {
    lane->close();
  }
}

}  // namespace stoker::shim
