#pragma once

#include <string>

#include "base/result.h"
#include "base/units.h"

// Work on a GPU or a slice through CUDA. A helper process does one and then exits, which frees its memory.
namespace stoker::errand {

// Fails with Internal only if the hardware is at fault.
Result<> diagnose(const std::string& library, const std::string& device);

// Gives the amount that was overwritten.
Result<Bytes> scrub(const std::string& library, const std::string& device);

}  // namespace stoker::errand
