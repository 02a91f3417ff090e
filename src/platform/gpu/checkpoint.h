#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

// `stoker checkpoint`, the process that makes the driver's checkpoint calls, any of which may hang.
//
//   save GPU MOST_BYTES PID...           moves the GPU memory of those that use CUDA to host memory
//   check GPU PID...                     fails if any of them is on the GPU
//   restore FROM_GPU TO_GPU PID...       brings back what `save` moved
//   restore-persistent GPU GPU PID...    the same, sooner, if `save` said "persistent"
//
// GPUs are named by UUID. It prints a line for each piece of news: one of these words, and perhaps a value.
namespace stoker::checkpoint {

constexpr std::string_view kMeasured = "measured";      // the bytes on the GPU, before they are moved
constexpr std::string_view kPersistent = "persistent";  // the GPU is in persistence mode
constexpr std::string_view kSaved = "saved";            // a pid to restore
constexpr std::string_view kLoaded = "loaded";          // the driver is ready, and the restore begins
constexpr std::string_view kDone = "done";
constexpr std::string_view kFailed = "failed";  // the cause and the next step

Result<> run(std::span<const std::string> arguments);

}  // namespace stoker::checkpoint
