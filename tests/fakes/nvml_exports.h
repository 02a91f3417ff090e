#pragma once

// Makes nvml.h declare every version of every function under the name that the driver exports.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include "wire.h"
