#pragma once

// Makes cuda.h declare every version of every function under the name that the driver exports.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(readability-identifier-naming)
#include <cuda.h>

#include "wire.h"

// Defines two exports that differ only in name, such as a function and its per-thread variant.
#define TWINS(name, suffix, parameters, ...)       \
  CUresult name parameters { return __VA_ARGS__; } \
  CUresult name##suffix parameters { return __VA_ARGS__; }
