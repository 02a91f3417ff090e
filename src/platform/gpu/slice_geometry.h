#pragma once

#include <fmt/format.h>

#include <string>

#include "core/model/gpu.h"

namespace stoker {

inline bool slices_overlap(const Slice& one, const Slice& other) {
  return one.start < other.start + other.size && other.start < one.start + one.size;
}

// "the 1g.10gb slice at 2".
inline std::string slice_name(const Slice& slice) {
  return fmt::format("the {} slice at {}", slice.profile, slice.start);
}

}  // namespace stoker
