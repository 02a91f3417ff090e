#pragma once

#include "shim/lane.h"
#include "shim/share.h"

// Holds launches to the share's part of the GPU's time. While there is work, a thread looks about every
// millisecond at whether any is unfinished, which measures graphs, child kernels and all else that a launch
// leads to.
namespace stoker::shim {

// Waits until the launch may go. `lane` stays null if it is only being recorded, or is not capped.
Status begin_launch(Stream stream, Lane*& lane);
void end_launch(Lane& lane, Work work);

inline bool is_paced() {
  const Share* share = Share::find();
  return share != nullptr && share->caps_compute() && share->usable();
}

// `stream` is never 0.
template <typename Launch>
Status paced(Stream stream, Work work, Launch launch) {
  Lane* lane = nullptr;
  if (const Status status = is_paced() ? begin_launch(stream, lane) : Status::Success; !ok(status)) {
    return status;
  }
  const Status status = launch();
  if (lane != nullptr) {
    end_launch(*lane, work);
  }
  return status;
}

// A capture is announced before it begins, and withdrawn after it has ended.
void announce_capture();
void withdraw_capture();
bool any_capture();

void before_destroying(Stream stream);

// Lets go of all streams and events. Those that live on are taken up again at their next launch.
void before_destroying_context();

}  // namespace stoker::shim
